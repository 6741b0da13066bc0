"""The result tables: one row per run from `evaluate`, and one row per tick from `trace`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.evaluation.comfort import compute_comfort_metrics
from ecodrive.bus.evaluation.rollouts import Rollout, draw_paired_scenarios, resolve_bus, run_scenarios
from ecodrive.bus.evaluation.standstills import compute_standstill_metrics
from ecodrive.bus.evaluation.timetable import Timetable, compute_lateness_metrics, parse_timetable
from ecodrive.bus.evaluation.violations import count_violations
from ecodrive.bus.physics.constants import TICK_S, TICKS_PER_S
from ecodrive.bus.state import NO_LEADER_GAP_M
from ecodrive.bus.totals import compute_episode_energy_kwh, compute_finish_energy_kwh
from ecodrive.core.controller import Controller, check_named_controllers
from ecodrive.core.validation import check_int
from ecodrive.sim.features import Feature, Reward

MAX_RUN_COUNT = 1_000_000


def evaluate(
    controllers: Mapping[str, Controller],
    runs: int = 100,
    *,
    seed: int = 0,
    corridor: Corridor | None = None,
    bus: Bus | None = None,
    backend: str = "native",
    v2i_loss: bool = True,
    features: Sequence[str | Feature] = (),
    reward: Reward | None = None,
    timetable: Timetable | None = None,
) -> pd.DataFrame:
    """Run each controller on the same random runs. `compare` summarises the result.

    ``energy_kwh = traction_kwh - regeneration_kwh + auxiliary_kwh + finish_kwh``, where ``finish_kwh`` is the cost of
    the kinetic energy that is missing at the finish line. A run that reaches the time limit has ``finished`` False,
    and NaN for its energy and time.

    Args:
        controllers: Policies and baselines by name. Each acts at its own interval.
        runs: The number of runs.
        seed: Run ``i`` of a seed is always the same.
        corridor: The route. The default is ``corridor("both")``.
        bus: The vehicle. The default is the one that the policies were trained on, or else ``Bus()``.
        backend: ``"native"`` or ``"sumo"``.
        v2i_loss: Whether SPaT messages from distant signals are lost.
        features: The custom features that a policy was trained with. A controller without a ``spec`` observes exactly
            these columns, or `DEFAULT_FEATURES` if there are none.
        reward: The reward that a Decision Transformer was trained with, if it is not the default.
        timetable: Scheduled arrival times in seconds after departure, which add the lateness columns. A list has one
            time or None for each stop, and then one for the finish line. A dict has stop names, stop indices or
            ``"finish"`` as keys.

    Returns:
        One row per controller and run.

    Raises:
        ValueError: If a policy needs a feature that is not given, ``bus`` is None and the policies were trained on
            different buses, or ``timetable`` does not match the corridor's stops.
    """
    check_named_controllers(controllers)
    check_int("runs", runs, 1, MAX_RUN_COUNT)
    bus = resolve_bus(bus, controllers.values())
    scenarios = draw_paired_scenarios(corridor, bus, range(runs), seed)
    scheduled_s = None if timetable is None else parse_timetable(timetable, scenarios[0].corridor)
    rows = []
    for name, controller in controllers.items():
        rollouts = run_scenarios(
            controller, scenarios, backend, bus=bus, v2i_loss=v2i_loss, features=features, reward=reward
        )
        metrics_by_run = {rollout.run_index: compute_run_metrics(rollout, bus, scheduled_s) for rollout in rollouts}
        rows += [{"controller": name, "run": run_index} | metrics_by_run[run_index] for run_index in range(runs)]
    return pd.DataFrame(rows)


def trace(
    controller: Controller,
    run: int = 0,
    *,
    seed: int = 0,
    corridor: Corridor | None = None,
    bus: Bus | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Record one run of `evaluate`.

    Args:
        controller: A policy or a baseline.
        run: The index of the run.
        seed: The seed of the runs.
        corridor: The route. The default is ``corridor("both")``.
        bus: The vehicle. The default is the one that the policy was trained on, or else ``Bus()``.
        **settings: ``backend``, ``v2i_loss``, ``features`` and ``reward``, as in `evaluate`.

    Returns:
        One row per tick of 0.1 s. For the plots, ``attrs["stops_m"]`` has the stops, and ``attrs["signals"]`` has
            ``(position_m, cycle_s, green_s, red_start_s, offset_s)`` for each signal.
    """
    check_int("run", run, 0, MAX_RUN_COUNT)
    bus = resolve_bus(bus, [controller])
    (scenario,) = draw_paired_scenarios(corridor, bus, [run], seed)
    (rollout,) = run_scenarios(controller, [scenario], bus=bus, **settings)
    return build_trace_table(rollout)


def build_trace_table(rollout: Rollout) -> pd.DataFrame:
    """Return the table of `trace` for one rollout."""
    scenario = rollout.scenario
    table = pd.DataFrame(rollout.trace)
    table.insert(0, "time_s", table.index / TICKS_PER_S)
    table["leader_gap_m"] = table.leader_gap_m.where(table.leader_gap_m < NO_LEADER_GAP_M)
    table["dwelling"] = table.dwelling.astype(bool)
    table["acceleration_mps2"] = table.speed_mps.diff().fillna(0) / TICK_S
    table["power_kw"] = table.energy_kwh.diff().fillna(0) * 3600 / TICK_S
    table["grade"] = scenario.corridor.grade_at(table.position_m.to_numpy())
    signals = scenario.signals[:-1][["position_m", "cycle_ticks", "green_ticks", "red_start_ticks", "offset_ticks"]]
    table.attrs = {
        "stops_m": scenario.corridor.stops_m,
        "signals": [(position_m, *(ticks * TICK_S for ticks in timing)) for position_m, *timing in signals.tolist()],
    }
    return table


def compute_run_metrics(rollout: Rollout, bus: Bus, scheduled_s: np.ndarray | None = None) -> dict[str, Any]:
    """Return the columns of `evaluate` for one rollout. ``scheduled_s`` is a result of `parse_timetable`."""
    state = rollout.final_state
    positions_m = rollout.trace["position_m"]
    speeds_mps = rollout.trace["speed_mps"]
    gaps_m = rollout.trace["leader_gap_m"]
    violation_counts = count_violations(rollout.scenario, positions_m, speeds_mps, gaps_m)
    has_finished = bool(state["arrived"])
    return {
        "energy_kwh": compute_episode_energy_kwh(state, bus) if has_finished else np.nan,
        "time_s": state["time_s"] if has_finished else np.nan,
        "violations": sum(violation_counts.values()),
        "finished": has_finished,
        "traction_kwh": state["traction_kwh"],
        "regeneration_kwh": state["regeneration_kwh"],
        "auxiliary_kwh": state["auxiliary_kwh"],
        "finish_kwh": compute_finish_energy_kwh(state, bus),
        **compute_standstill_metrics(rollout.scenario, positions_m, speeds_mps, gaps_m),
        **compute_comfort_metrics(speeds_mps),
        **({} if scheduled_s is None else compute_lateness_metrics(rollout, scheduled_s)),
        "interventions": int(state["interventions"]),
        **violation_counts,
    }
