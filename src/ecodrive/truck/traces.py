"""Drive whole trips and record every second."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ecodrive.core.controller import Controller, check_controller
from ecodrive.core.rollout import RolloutCollector
from ecodrive.core.validation import check_float
from ecodrive.sim.features import Feature, Reward, select_controller_features
from ecodrive.sim.vehicles import encode_vehicle
from ecodrive.truck.config import Forward, Truck
from ecodrive.truck.cycles import Cycle
from ecodrive.truck.env import TruckVectorEnv
from ecodrive.truck.episode_sampling import DEFAULT_INITIAL_SOC, DEFAULT_TARGET_SOC, PreviewKind, validate_cycles
from ecodrive.truck.features import get_default_features, make_built_in_features
from ecodrive.truck.rewards import select_observed_reward
from ecodrive.truck.state import PREVIEW_FIELDS, STATE_DTYPE, STATE_FIELDS, STEP_OUTPUT_FIELDS
from ecodrive.truck.vehicle_selection import VEHICLE_ATTRIBUTE, select_truck


def trace(
    controller: Controller,
    cycle: Cycle,
    *,
    truck: Truck | None = None,
    initial_soc: float = DEFAULT_INITIAL_SOC,
    target_soc: float = DEFAULT_TARGET_SOC,
    stated_length: float = 1.0,
    preview: PreviewKind | None = None,
    forecast_seed: int = 0,
    features: Sequence[str | Feature] = (),
    reward: Reward | None = None,
    forward: Forward | None = None,
) -> pd.DataFrame:
    """Drive one trip and record every second.

    Args:
        controller: A policy, a baseline or a controller of your own.
        cycle: The trip.
        truck: The vehicle. The default is the one that the policy was trained on, or else ``Truck()``.
        initial_soc: The SOC at the start.
        target_soc: The SOC at which the controller should end.
        stated_length: The trip length that the controller is told, as a multiple of the true length.
        preview: ``"map"``, ``"exact"`` or None, as in `TruckVectorEnv`. `MPC` and previewing policies need one.
        forecast_seed: Determines the speed errors of the map preview.
        features: For a policy, the custom features that it was trained with. For a controller of your own, its
            observation columns; by default those of the env.
        reward: The reward that a Decision Transformer was trained with, if not the default.
        forward: The settings of the forward simulator. None selects the quasi-static simulator.

    Returns:
        One row per second, with the state at ``time_s`` and the outputs of the second before.
        ``attrs["vehicle"]`` holds the truck as JSON. With a preview, the column ``preview`` names its kind.

    Raises:
        ValueError: If an argument is out of range, a custom feature is missing, or the policy's truck is unknown.
    """
    check_controller(controller)
    (table,) = trace_cycles(
        controller,
        validate_cycles([cycle]),
        select_truck(truck, [controller]),
        features,
        initial_soc=initial_soc,
        target_soc=target_soc,
        stated_length=stated_length,
        preview=preview,
        forecast_seed=forecast_seed,
        reward=reward,
        forward=forward,
    )
    return table


def trace_cycles(
    controller: Controller,
    cycles: Sequence[Cycle],
    truck: Truck,
    features: Sequence[str | Feature],
    **env_settings: Any,
) -> list[pd.DataFrame]:
    """Return the trace of each cycle. Cycles of similar duration share a vector env, to batch network inference."""
    # The env would draw one of several values, which no row of the result would name.
    check_float("initial_soc", env_settings["initial_soc"], truck.battery.min_soc, truck.battery.max_soc)
    check_float("stated_length", env_settings["stated_length"])
    default_features = get_default_features(env_settings["preview"])
    env_features = select_controller_features(controller, features, make_built_in_features(truck), default_features)
    env_settings["reward"] = select_observed_reward(controller, env_settings.get("reward"))
    tables: dict[int, pd.DataFrame] = {}
    for cycle_indices in _group_by_duration(cycles):
        batch = [cycles[index] for index in cycle_indices]
        envs = TruckVectorEnv(
            len(batch),
            truck=truck,
            cycles=batch,
            features=env_features,
            demand_scale=(1, 1),
            slice_s=None,
            in_order=True,
            **env_settings,
        )
        for cycle_index, states in zip(cycle_indices, _record_states(controller, envs), strict=True):
            tables[cycle_index] = _build_trace(states, envs)
    return [tables[index] for index in range(len(cycles))]


def _group_by_duration(cycles: Sequence[Cycle]) -> list[list[int]]:
    """Return the indices of the cycles, grouped by ``floor(log4(duration_s))`` and sorted by duration."""
    groups = defaultdict(list)
    for index in sorted(range(len(cycles)), key=lambda index: cycles[index].duration_s):
        floor_log2 = cycles[index].duration_s.bit_length() - 1
        groups[floor_log2 // 2].append(index)
    return list(groups.values())


def _record_states(controller: Controller, envs: TruckVectorEnv) -> list[np.ndarray]:
    """Return the states of each env's first episode, after the reset and after each step, as rows of fields."""
    collector = RolloutCollector(envs, seed=0)
    action_function = controller.start(envs)
    current_states = envs.state.view(np.float64).reshape(envs.num_envs, -1)
    history = [current_states.copy()]
    row_counts: dict[int, int] = {}
    while len(row_counts) < envs.num_envs:
        transition = collector.step(collector.compute_actions(action_function))
        history.append(current_states.copy())
        for env_index in transition.done.nonzero()[0].tolist():
            row_counts.setdefault(env_index, len(history))
    states = np.array(history)
    return [states[: row_counts[env_index], env_index] for env_index in range(envs.num_envs)]


def _build_trace(states: np.ndarray, envs: TruckVectorEnv) -> pd.DataFrame:
    all_fields = pd.DataFrame(states, columns=STATE_DTYPE.names)
    cycle_speeds_mps = envs.simulator.demand_profile["cycle_speed_mps"]
    table = all_fields[[*STATE_FIELDS, *STEP_OUTPUT_FIELDS]].assign(
        cycle_speed_mps=np.interp(all_fields["row"], np.arange(len(cycle_speeds_mps)), cycle_speeds_mps)
    )
    preview = envs.simulator.settings.preview
    if preview is not None:
        table = table.join(all_fields[list(PREVIEW_FIELDS)]).assign(preview=preview)
    table.attrs[VEHICLE_ATTRIBUTE] = encode_vehicle(envs.truck)
    return table
