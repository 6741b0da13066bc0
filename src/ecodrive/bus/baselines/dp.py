"""The optimal speed profile of a run without traffic, and a controller that tracks it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ecodrive.bus.baselines.dp_kernels import (
    PLAN_BRAKING_FRACTION,
    STAGE_DTYPE,
    TIMING_DTYPE,
    SearchParams,
    search_speed_profile,
)
from ecodrive.bus.config import Bus, build_bus_params, compute_loaded_mass_kg
from ecodrive.bus.corridor_tables import get_corridor_tables
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.env import BusVectorEnv
from ecodrive.bus.physics.car_following import compute_lookahead_m
from ecodrive.bus.physics.constants import STOP_LINE_MARGIN_M, TICK_S
from ecodrive.bus.physics.records import SimulationTables
from ecodrive.bus.safety import compute_route_speed_mps
from ecodrive.bus.scenario import Scenario
from ecodrive.bus.state import BusState
from ecodrive.core.controller import ActionFunction
from ecodrive.core.jit import kernel
from ecodrive.core.validation import check_non_negative, check_range
from ecodrive.core.wrappers import AnyEnv
from ecodrive.sim.single_env import get_simulated_env

# The speed changes fastest around a standstill, so stages are added at these distances from it.
REFINEMENT_OFFSETS_M = (-4, 1.5, 4, 8)
POSITION_GAIN_PER_S = 0.3
# The plan continues this long beyond the finish line.
PLAN_EXTENSION_S = 5


class SpeedPlan(NamedTuple):
    """The planned position and speed at each tick of ``scenario``."""

    scenario: Scenario
    positions_m: np.ndarray
    speeds_mps: np.ndarray


@dataclass(frozen=True)
class DP:
    """Dynamic programming over distance, with all signal timings and dwell times known in advance.

    It minimises ``energy + time_kw * time`` within the bus's comfort limits, and needs ``traffic_per_h=0``.

    Attributes:
        time_kw: The weight of time, in addition to the auxiliary load.
        step_m: The spacing of the stages. It is finer near stops and signals.
        bin_mps: The speed resolution at which partial trajectories are pruned.
        bin_s: The time resolution at which they are pruned.
    """

    interval_s: ClassVar[float] = TICK_S
    reads_observations: ClassVar[bool] = False

    time_kw: float = 60.0
    step_m: float = 10.0
    bin_mps: float = 0.35
    bin_s: float = 1.0

    def __post_init__(self) -> None:
        check_non_negative(self, "time_kw")
        check_range(self, 0.05, 50, "step_m", "bin_mps", "bin_s")

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return the action function for the bus env ``envs``. It plans each episode at its first step."""
        env = get_simulated_env(envs, BusVectorEnv)
        quantities = env.quantities
        step_ticks = env.simulator.ticks_per_step
        plans: dict[int, SpeedPlan] = {}

        def compute_actions(observations: np.ndarray, rewards: np.ndarray, first: np.ndarray) -> np.ndarray:
            actions = np.zeros((env.num_envs, 1))
            for env_index, scenario in env.scenarios.items():
                if env_index not in plans or plans[env_index].scenario is not scenario:
                    plans[env_index] = self._compute_plan(scenario, env.bus)
                plan = plans[env_index]
                tick = min(int(quantities.tick[env_index]), len(plan.speeds_mps) - step_ticks - 1)
                # The simulator's Euler step leads the exact position by half a tick.
                planned_position_m = plan.positions_m[tick] + plan.speeds_mps[tick] * TICK_S / 2
                position_error_m = planned_position_m - quantities.position_m[env_index]
                target_speed_mps = plan.speeds_mps[tick + step_ticks] + POSITION_GAIN_PER_S * position_error_m
                actions[env_index] = (target_speed_mps - quantities.speed_mps[env_index]) / (step_ticks * TICK_S)
            _limit_to_route(env.simulator.tables, env.simulator.state, actions)
            return actions

        return compute_actions

    def _compute_plan(self, scenario: Scenario, bus: Bus) -> SpeedPlan:
        if scenario.corridor.traffic_per_h:
            raise ValueError(
                f"DP needs a corridor with traffic_per_h=0, got {scenario.corridor.traffic_per_h:g}. "
                "Use dataclasses.replace(corridor, traffic_per_h=0)"
            )
        timings = _build_timings(scenario)
        stages = _build_stages(scenario, timings, bus, self.step_m)
        longest_red_s = float(np.max(timings["cycle_s"] - timings["green_s"]))
        search_params = SearchParams(
            time_weight_w=float(1e3 * (self.time_kw + scenario.auxiliary_kw)),
            speed_bin_mps=float(self.bin_mps),
            time_bin_s=float(self.bin_s),
            max_delay_s=max(longest_red_s, 30.0) + 25,
        )
        speeds_mps, departures_s = search_speed_profile(build_bus_params(bus), stages, timings, search_params)
        if len(speeds_mps) == 0:
            raise ValueError(
                f"DP found no feasible speed profile on {scenario.corridor!r} with max_power_kw={bus.max_power_kw:g} "
                f"and step_m={self.step_m:g}. On a steep grade, a smaller step_m may find one"
            )
        return _resample_to_ticks(scenario, stages["position_m"], speeds_mps, departures_s)


@kernel
def _limit_to_route(tables: SimulationTables, states: np.ndarray, actions: np.ndarray) -> None:
    """Reduce ``actions`` where the correction of a tracking error would exceed a speed limit or overshoot a stop."""
    braking_mps2 = tables.bus.service_braking_mps2
    for env_index in range(len(states)):
        state: BusState = states[env_index]
        lookahead_m = compute_lookahead_m(state.speed_mps, braking_mps2)
        max_speed_mps = compute_route_speed_mps(
            tables.sections[env_index], tables.stops[env_index], state, braking_mps2, lookahead_m
        )
        actions[env_index, 0] = min(actions[env_index, 0], (max_speed_mps - state.speed_mps) / TICK_S)


def _build_timings(scenario: Scenario) -> np.ndarray:
    """Return the `TimingRecord` rows of ``scenario``, with the sentinel."""
    signals = scenario.signals
    timings = np.zeros(len(signals), TIMING_DTYPE)
    for name in ("cycle", "green", "red_start", "offset"):
        timings[f"{name}_s"] = signals[f"{name}_ticks"] * TICK_S
    timings["announced_red_s"] = (signals["red_start_ticks"] + np.minimum(signals["timing_error_ticks"], 0)) * TICK_S

    # A bus that dwells between a signal's waiting position and its stop line waits for the green there.
    waits_m = signals["position_m"] - STOP_LINE_MARGIN_M
    for stop_m in scenario.stops["position_m"][:-1]:
        waits_m[(waits_m < stop_m) & (stop_m <= waits_m + STOP_LINE_MARGIN_M)] = stop_m
    timings["wait_m"] = waits_m
    return timings


def _build_stages(scenario: Scenario, timings: np.ndarray, bus: Bus, step_m: float) -> np.ndarray:
    """Return the `StageRecord` rows of ``scenario``."""
    corridor = scenario.corridor
    stops = scenario.stops[:-1]
    standstills_m = np.unique([0, *stops["position_m"], *timings["wait_m"][:-1]])
    positions_m = _choose_stage_positions_m(corridor, standstills_m, step_m)
    stop_stages = np.searchsorted(positions_m, stops["position_m"])

    stages = np.zeros(len(positions_m), STAGE_DTYPE)
    stages["position_m"] = positions_m
    stages["grade"] = corridor.grade_at(positions_m)
    braking_mps2 = PLAN_BRAKING_FRACTION * bus.service_braking_mps2
    stages["max_speed_mps"] = _compute_speed_envelope_mps(corridor, positions_m, stop_stages, braking_mps2)
    stages["signal_index"] = np.searchsorted(timings["wait_m"], positions_m)
    stages["dwell_s"][stop_stages] = stops["dwell_s"]
    served_stop_counts = np.searchsorted(stops["position_m"], positions_m, "right")
    passengers = np.append(scenario.passengers, stops["passengers"])[served_stop_counts]
    stages["mass_kg"] = compute_loaded_mass_kg(bus, passengers)
    return stages


def _choose_stage_positions_m(corridor: Corridor, standstills_m: np.ndarray, step_m: float) -> np.ndarray:
    """Return the possible standstills and the section boundaries, with grid points that are not too close to them."""
    section_starts_m = get_corridor_tables(corridor).sections["position_m"][:-1]
    required_m = np.unique([*standstills_m, *section_starts_m, corridor.length_m])

    refinements_m = np.add.outer(standstills_m, REFINEMENT_OFFSETS_M).ravel()
    optional_m = np.unique([*refinements_m, *np.arange(0, corridor.length_m, step_m)])
    is_inside = (optional_m > 0) & (optional_m < corridor.length_m)
    optional_m = optional_m[is_inside & (np.diff(optional_m, prepend=-np.inf) > 1)]
    next_indices = np.searchsorted(required_m, optional_m)
    clearances_m = np.minimum(optional_m - required_m[next_indices - 1], required_m[next_indices] - optional_m)
    positions_m = np.union1d(required_m, optional_m[clearances_m > 0.4])

    # To drive from one standstill to the next, the bus needs a stage in between at which it moves.
    are_adjacent = np.diff(np.searchsorted(positions_m, standstills_m)) == 1
    midpoints_m = (standstills_m[1:] + standstills_m[:-1]) / 2
    return np.union1d(positions_m, midpoints_m[are_adjacent])


def _compute_speed_envelope_mps(
    corridor: Corridor, positions_m: np.ndarray, stop_stages: np.ndarray, braking_mps2: float
) -> np.ndarray:
    """Return the highest speed at each stage from which all later limits and stops can be met."""
    limits_mps = np.minimum(corridor.limit_at(positions_m), corridor.limit_at(positions_m - 0.01))
    limits_mps[stop_stages] = 0
    # While braking at b, v^2 + 2 b x is constant.
    braking_terms = 2 * braking_mps2 * positions_m
    invariants = limits_mps**2 + braking_terms
    envelope_mps = np.sqrt(np.minimum.accumulate(invariants[::-1])[::-1] - braking_terms + 1e-9)
    envelope_mps[stop_stages] = 0
    return envelope_mps


def _resample_to_ticks(
    scenario: Scenario, positions_m: np.ndarray, speeds_mps: np.ndarray, departures_s: np.ndarray
) -> SpeedPlan:
    """Return the plan at each tick, with constant acceleration between stages."""
    durations_s = 2 * np.diff(positions_m) / (speeds_mps[1:] + speeds_mps[:-1])
    times_s = np.arange(0, departures_s[-1] + PLAN_EXTENSION_S, TICK_S)
    stage_indices = np.clip(np.searchsorted(departures_s, times_s, "right") - 1, 0, len(durations_s) - 1)
    elapsed_s = np.clip(times_s - departures_s[stage_indices], 0, durations_s[stage_indices])
    start_speeds_mps = speeds_mps[stage_indices]
    tick_speeds_mps = start_speeds_mps + np.diff(speeds_mps)[stage_indices] * elapsed_s / durations_s[stage_indices]
    tick_positions_m = positions_m[stage_indices] + (start_speeds_mps + tick_speeds_mps) / 2 * elapsed_s
    overrun_m = np.maximum(times_s - departures_s[-1], 0) * max(speeds_mps[-1], 1)
    return SpeedPlan(scenario, tick_positions_m + overrun_m, tick_speeds_mps)
