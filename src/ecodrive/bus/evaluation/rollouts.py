"""Run a controller on given scenarios, and record every tick."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from ecodrive.bus.built_in_corridors import resolve_corridors
from ecodrive.bus.config import Bus
from ecodrive.bus.corridor_tables import get_corridor_tables
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.env import BusVectorEnv
from ecodrive.bus.features import BUILT_IN_FEATURES, DEFAULT_FEATURES
from ecodrive.bus.physics.records import TRACE_COLUMNS
from ecodrive.bus.scenario import Scenario, draw_evaluation_scenario
from ecodrive.core.controller import ActionFunction, Controller, check_controller, get_controller_spec
from ecodrive.core.rollout import RolloutCollector
from ecodrive.core.validation import check_int
from ecodrive.sim.features import Feature, select_controller_features
from ecodrive.sim.simulator import RUNNING
from ecodrive.sim.vehicles import find_recorded_vehicle

# Limits the number of parallel envs, and thereby the memory of their traces.
MAX_RECORDED_TICKS = 4_000_000
DEFAULT_INTERVAL_S = 1.0


class Rollout(NamedTuple):
    """One whole episode.

    Attributes:
        run_index: The index of its scenario.
        scenario: That scenario.
        final_state: The `BusState` record at the end.
        trace: One row per tick, with the fields TRACE_COLUMNS.
    """

    run_index: int
    scenario: Scenario
    final_state: np.void
    trace: np.ndarray


def resolve_bus(bus: Bus | None, controllers: Iterable[Controller]) -> Bus:
    """Return ``bus``, or else the bus that the policies among ``controllers`` were trained on, or else the default."""
    if not isinstance(bus, Bus | None):
        raise TypeError(f"bus must be a Bus, got {bus!r}")
    return bus or find_recorded_vehicle(Bus, controllers) or Bus()


def draw_paired_scenarios(corridor: Corridor | None, bus: Bus, run_indices: Iterable[int], seed: int) -> list[Scenario]:
    """Return these runs of ``seed`` on ``corridor``, or on the default corridor."""
    check_int("seed", seed, 0)
    corridors = resolve_corridors(corridor)
    if len(corridors) > 1:
        raise TypeError(f"corridor must be one Corridor in an evaluation, got {len(corridors)}")
    return [draw_evaluation_scenario(corridors[0], bus, run_index, seed) for run_index in run_indices]


def make_controller_env(
    controller: Controller, num_envs: int, features: Sequence[str | Feature] = (), **settings: Any
) -> BusVectorEnv:
    """Return an env with the control interval and the observation columns that ``controller`` expects."""
    check_controller(controller)
    # A policy states its interval in its spec. Another controller may have the attribute itself.
    interval_s = getattr(get_controller_spec(controller) or controller, "interval_s", None) or DEFAULT_INTERVAL_S
    selected_features = select_controller_features(controller, features, BUILT_IN_FEATURES, DEFAULT_FEATURES)
    return BusVectorEnv(num_envs, interval_s=interval_s, features=selected_features, **settings)


def run_scenarios(
    controller: Controller, scenarios: Sequence[Scenario], backend: str = "native", **settings: Any
) -> Iterator[Rollout]:
    """Yield one rollout per scenario, in the order in which they end. ``settings`` are keywords of the env."""
    last_tick = get_corridor_tables(scenarios[0].corridor).last_tick
    num_envs = 1 if backend == "sumo" else int(np.clip(MAX_RECORDED_TICKS // last_tick, 1, len(scenarios)))
    envs = make_controller_env(controller, num_envs, backend=backend, scenarios=scenarios, record=True, **settings)
    with closing(envs):
        collector = RolloutCollector(envs, seed=0)
        action_function = controller.start(envs)
        if getattr(controller, "reads_observations", True):
            yield from _step_env(envs, collector, action_function, len(scenarios))
        else:
            yield from _step_simulator(envs, collector, action_function, len(scenarios))


def _step_env(
    envs: BusVectorEnv, collector: RolloutCollector, action_function: ActionFunction, run_count: int
) -> Iterator[Rollout]:
    run_indices = np.arange(envs.num_envs)
    while run_indices.min() < run_count:
        transition = collector.step(collector.compute_actions(action_function))
        for env_index in np.flatnonzero(transition.done).tolist():
            if run_indices[env_index] < run_count:
                yield _copy_rollout(envs, env_index, int(run_indices[env_index]))
            run_indices[env_index] += envs.num_envs


def _step_simulator(
    envs: BusVectorEnv, collector: RolloutCollector, action_function: ActionFunction, run_count: int
) -> Iterator[Rollout]:
    """Run a baseline without computing observations and rewards, which would take much of each tick's time."""
    simulator = envs.simulator
    status = np.full(envs.num_envs, RUNNING, np.int8)
    first = np.ones(envs.num_envs, bool)
    # The run of each env that has not finished its share of the runs.
    run_indices = {env_index: env_index for env_index in range(envs.num_envs)}
    while run_indices:
        actions = action_function(collector.observations, collector.rewards, first)
        was_running = status == RUNNING
        simulator.step(np.ascontiguousarray(actions, float), status)
        first = np.zeros(envs.num_envs, bool)
        for env_index in (was_running & (status != RUNNING)).nonzero()[0].tolist():
            run_index = run_indices.pop(env_index)
            yield _copy_rollout(envs, env_index, run_index)
            if run_index + envs.num_envs < run_count:
                run_indices[env_index] = run_index + envs.num_envs
                simulator.reset(np.array([env_index]), envs.np_random)
                status[env_index] = RUNNING
                first[env_index] = True


def _copy_rollout(envs: BusVectorEnv, env_index: int, run_index: int) -> Rollout:
    final_state = envs.state[env_index].copy()
    samples = envs.world.trace[env_index, : int(final_state["tick"]) + 1]
    trace = unstructured_to_structured(samples, names=TRACE_COLUMNS, copy=True)
    return Rollout(run_index, envs.scenarios[env_index], final_state, trace)
