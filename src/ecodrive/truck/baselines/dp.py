"""Dynamic programming (DP): the minimum fuel for a trip that is known in advance."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ecodrive.core.controller import ActionFunction
from ecodrive.core.units import J_PER_KWH
from ecodrive.core.validation import check_int, check_range
from ecodrive.core.wrappers import AnyEnv
from ecodrive.sim.single_env import get_simulated_env
from ecodrive.truck.baselines.dp_kernels import (
    ENERGY_TOLERANCE_J,
    ControlGrid,
    TripLoad,
    compute_cost_to_go,
    compute_fuel_rates_g_per_s,
    compute_lower_line_j,
    compute_upper_line_j,
    simulate_optimal_policy,
)
from ecodrive.truck.env import TruckVectorEnv
from ecodrive.truck.powertrain.params import convert_soc_to_energy_j, get_params
from ecodrive.truck.powertrain.series_hybrid import ENGINE_OFF_POWER_W, encode_actions
from ecodrive.truck.simulator import ForwardSimulator

# The forward simulator's losses differ, so there a plan with engine-off zones keeps this fraction of the capacity.
FORWARD_RESERVE_FRACTION = 0.01


@dataclass(frozen=True)
class DP:
    """Dynamic programming over stored energy and engine state, with the whole trip known in advance.

    ```text
    J_t(E, on) = min over P of  fuel(P) + start_fuel_g * [the engine starts] + J_t+1(E', on')
    ```

    It plans to the trip's end, even if the episode is truncated earlier. It keeps the engine off in zones, and counts a
    charger's energy as free. It ignores battery wear.

    Attributes:
        final_soc: The minimum SOC at the trip's end. None selects the env's target, and 0 leaves it free.
        soc_points: The number of points in the energy grid.
        power_levels: The number of generator powers, evenly spaced except for one at the minimum-BSFC point.
    """

    final_soc: float | None = None
    soc_points: int = 200
    power_levels: int = 65
    reads_observations: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.final_soc is not None:
            check_range(self, 0, 1, "final_soc")
        check_int("soc_points", self.soc_points, 3, 100_000)
        check_int("power_levels", self.power_levels, 3, 1_000)

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return the function that acts in ``envs``, which must be a truck env without action wrappers."""
        return _PlanFollower(self, get_simulated_env(envs, TruckVectorEnv))


class Solution(NamedTuple):
    """The generator power in each second (negative for engine off), and the total fuel."""

    generator_powers_w: np.ndarray
    fuel_g: float


def build_trip_load(samples: np.ndarray, demand_scale: float = 1.0) -> TripLoad:
    """Return the load of these rows of a demand profile."""
    return TripLoad(demand_scale * samples["demand_w"] - samples["charger_w"], samples["engine_allowed"] > 0)


def solve_trip(
    settings: DP, powertrain: np.ndarray, load: TripLoad, initial_energy_j: float, final_energy_j: float
) -> Solution:
    """Minimize fuel subject to a minimum final energy. If that is infeasible, return full power and NaN fuel."""
    params = get_params(powertrain)
    lower_line_j = compute_lower_line_j(powertrain, load, final_energy_j - ENERGY_TOLERANCE_J, params.max_generator_w)
    if not _is_line_feasible(lower_line_j, initial_energy_j, params.max_energy_j):
        return Solution(np.full(len(load.demands_w), params.max_generator_w), np.nan)
    upper_line_j = compute_upper_line_j(powertrain, load, final_energy_j, lower_line_j)

    controls = build_control_grid(powertrain, settings.power_levels)
    cost_to_go_g = compute_cost_to_go(powertrain, controls, load, lower_line_j, upper_line_j, settings.soc_points)
    generator_powers_w, fuel_g = simulate_optimal_policy(
        powertrain, controls, load, lower_line_j, upper_line_j, cost_to_go_g, initial_energy_j
    )
    return Solution(generator_powers_w, fuel_g)


def is_target_reachable(
    powertrain: np.ndarray, load: TripLoad, initial_energy_j: float, target_energy_j: float, generator_w: float
) -> bool:
    """Return whether a generator that delivers up to ``generator_w`` can end the trip at ``target_energy_j``."""
    line_j = compute_lower_line_j(powertrain, load, target_energy_j, generator_w)
    return _is_line_feasible(line_j, initial_energy_j, get_params(powertrain).max_energy_j)


def build_control_grid(powertrain: np.ndarray, level_count: int) -> ControlGrid:
    """Return evenly spaced generator powers, with the nearest interior one moved to the minimum-BSFC power."""
    params = get_params(powertrain)
    powers_w = np.linspace(0, params.max_generator_w, level_count)
    nearest_level = 1 + np.abs(powers_w[1:-1] - params.min_bsfc_power_w).argmin()
    powers_w[nearest_level] = params.min_bsfc_power_w
    return ControlGrid(powers_w, compute_fuel_rates_g_per_s(powertrain, powers_w))


def _is_line_feasible(line_j: np.ndarray, initial_energy_j: float, max_energy_j: float) -> bool:
    return bool(line_j[0] <= initial_energy_j + ENERGY_TOLERANCE_J and line_j.max() <= max_energy_j)


def _raise_min_energy(powertrain: np.ndarray, initial_energy_j: float) -> np.ndarray:
    """Return a copy of ``powertrain`` with `FORWARD_RESERVE_FRACTION` added to its minimum energy, where possible."""
    powertrain = powertrain.copy()
    params = get_params(powertrain)
    params.min_energy_j = min(params.min_energy_j + FORWARD_RESERVE_FRACTION * params.full_energy_j, initial_energy_j)
    return powertrain


class _Plan(NamedTuple):
    """The optimal action for each row of the demand profile, from an initial condition to the trip's end."""

    first_row: int
    demand_scale: float
    stored_kwh: float
    actions: np.ndarray


class _PlanFollower:
    """Solves each env's trip when its episode starts, and then replays the optimal actions."""

    def __init__(self, settings: DP, env: TruckVectorEnv) -> None:
        self._settings = settings
        self._simulator = env.simulator
        self._quantities = env.quantities
        final_soc = env.simulator.settings.target_soc if settings.final_soc is None else settings.final_soc
        self._final_energy_j = float(convert_soc_to_energy_j(get_params(env.simulator.powertrain), final_soc))
        self._plans: dict[int, _Plan] = {}

    def __call__(self, observations: np.ndarray, rewards: np.ndarray, first: np.ndarray) -> np.ndarray:
        actions = np.empty((len(self._quantities.row), 2))
        for env_index, row in enumerate(map(int, self._quantities.row.tolist())):
            if not self._is_plan_valid(env_index, row):
                self._plans[env_index] = self._compute_plan(env_index, row)
            plan = self._plans[env_index]
            actions[env_index] = plan.actions[row - plan.first_row]
        return actions

    def _is_plan_valid(self, env_index: int, row: int) -> bool:
        """Return whether the env's plan covers ``row`` and, at an episode's start, has its initial condition."""
        plan = self._plans.get(env_index)
        if plan is None or not 0 <= row - plan.first_row < len(plan.actions):
            return False
        if self._quantities.time_s[env_index] > 0:
            return True
        return (
            plan.first_row == row
            and plan.demand_scale == self._quantities.demand_scale[env_index]
            and plan.stored_kwh == self._quantities.stored_kwh[env_index]
        )

    def _compute_plan(self, env_index: int, row: int) -> _Plan:
        powertrain = self._simulator.powertrain
        demand_scale = self._quantities.demand_scale[env_index]
        stored_kwh = self._quantities.stored_kwh[env_index]
        last_row = int(self._quantities.last_row[env_index])
        load = build_trip_load(self._simulator.demand_profile[row:last_row], demand_scale)
        initial_energy_j = stored_kwh * J_PER_KWH
        if isinstance(self._simulator, ForwardSimulator) and self._simulator.demand_profile["zone_ahead_m"][row] > 0:
            powertrain = _raise_min_energy(powertrain, initial_energy_j)
        solution = solve_trip(self._settings, powertrain, load, initial_energy_j, self._final_energy_j)
        # The extra action is for the autoreset step after the trip's end.
        actions = encode_actions(powertrain, np.append(solution.generator_powers_w, ENGINE_OFF_POWER_W))
        return _Plan(row, demand_scale, stored_kwh, actions)
