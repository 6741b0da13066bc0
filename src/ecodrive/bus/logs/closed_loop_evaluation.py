"""Let policies drive the logged micro-trips in closed loop, and compare them with the logged drivers."""

from collections.abc import Mapping, Sequence
from itertools import batched

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium.vector.utils import batch_space

from ecodrive.bus.config import Bus, build_bus_params
from ecodrive.bus.logs.micro_trips import MicroTrip, compute_trip_drive_power_kw, split_micro_trips
from ecodrive.bus.logs.offline_dataset import OFFLINE_SPEC, compute_offline_observations
from ecodrive.bus.physics.energy import BusParams, compute_mass_kg, integrate_speed_mps
from ecodrive.core.controller import Controller, check_controller
from ecodrive.core.jit import kernel
from ecodrive.core.units import STANDSTILL_SPEED_MPS

DRIVER_NAME = "driver"
MIN_TRIP_LENGTH_M = 50.0
BATCH_TRIP_COUNT = 1_000
STEP_S = 1.0

# A policy arrives if it stops at most this far short, or crosses the end at no more than this speed.
MAX_SHORTFALL_M = 5.0
MAX_ARRIVAL_SPEED_MPS = 2.5
# Any speed at the end costs the time that it takes to stop at this deceleration.
FINAL_BRAKING_MPS2 = 1.0
# The distance between consecutive trips, when their grade profiles are joined for one interpolation.
PROFILE_GAP_M = 100


class _MicroTripSpaces(gym.vector.VectorEnv):
    """Gives ``Controller.start`` the spaces and the spec of a batch of micro-trips. It is never stepped."""

    def __init__(self, trip_count: int) -> None:
        self.num_envs = trip_count
        self.agent_spec = OFFLINE_SPEC
        self.single_observation_space = gym.spaces.Box(-np.inf, np.inf, (OFFLINE_SPEC.observation_size,))
        self.single_action_space = gym.spaces.Box(OFFLINE_SPEC.action_low[0], OFFLINE_SPEC.action_high[0], (1,))
        self.observation_space = batch_space(self.single_observation_space, trip_count)
        self.action_space = batch_space(self.single_action_space, trip_count)


def evaluate_on_logs(policies: Mapping[str, Controller], logs: pd.DataFrame, bus: Bus) -> pd.DataFrame:
    """Let each policy drive every logged micro-trip of at least 50 m, without a safety layer.

    A policy has ``arrived`` if it stops at most 5 m short, or reaches the end at no more than 2.5 m/s, within twice
    the driver's time plus 30 s. Any remaining distance is charged at the driver's energy and time per metre, and any
    remaining speed at the time to stop. A policy meets none of the traffic, curves and limits that slowed the driver.

    The policies are held to the comfort limits of ``bus``. The logged driving is never clipped to them, since it would
    then be slower than it was. `calibrate` sets limits that the logged drivers rarely exceed.

    Args:
        policies: Controllers on the features of `episodes`, by name.
        logs: A table from `read_logs`, with a row at least every 2 s.
        bus: The energy model, for the policies and the logged drivers alike.

    Returns:
        One row per controller and micro-trip. The logged driving is the controller ``"driver"``.

    Raises:
        ValueError: If a policy is named ``"driver"`` or returns invalid actions, or the logs have no such micro-trip.
    """
    if DRIVER_NAME in policies:
        raise ValueError(f"policies may not use the name {DRIVER_NAME!r}, which labels the logged driving")
    logged_trips = [trip for trip in split_micro_trips(logs, bus) if trip.length_m >= MIN_TRIP_LENGTH_M]
    if not logged_trips:
        raise ValueError(f"logs has no micro-trip of at least {MIN_TRIP_LENGTH_M:g} m")

    trips_by_controller = {DRIVER_NAME: logged_trips}
    for name, policy in policies.items():
        check_controller(policy)
        batches = batched(logged_trips, BATCH_TRIP_COUNT, strict=False)
        trips_by_controller[name] = [trip for batch in batches for trip in _simulate_trips(policy, batch, bus)]
    rows = [
        {"controller": name, "run": index} | _compute_trip_metrics(trip, logged_trips[index], bus)
        for name, trips in trips_by_controller.items()
        for index, trip in enumerate(trips)
    ]
    return pd.DataFrame(rows)


def summarise_on_logs(results: pd.DataFrame) -> pd.DataFrame:
    """Summarise `evaluate_on_logs`, like the bus paper's comparison with logged drivers (its Table 3).

    A micro-trip on which a policy does not arrive counts with the logged driver's values.

    Args:
        results: A table from `evaluate_on_logs`.

    Returns:
        One row per controller, indexed by its name.
    """
    logged = results[results.controller == DRIVER_NAME].set_index("run")
    rows = {}
    for name, trips in results.set_index("run").groupby("controller", sort=False):
        counted = trips.where(trips.arrived, logged, axis=0)
        totals = {
            "arrived_pct": 100 * trips.arrived.mean(),
            "energy_change_pct": 100 * (counted.energy_kwh.sum() / logged.energy_kwh.sum() - 1),
            "time_change_pct": 100 * (counted.time_s.sum() / logged.time_s.sum() - 1),
            "speed_kmh": 3.6 * counted.distance_m.sum() / counted.time_s.sum(),
            "power_kw": 3600 * counted.energy_kwh.sum() / counted.time_s.sum(),
        }
        means = counted[["energy_kwh", "braking_mps2", "rms_acceleration_mps2", "top_speed_mps"]].mean()
        rows[name] = totals | means.to_dict()
    return pd.DataFrame(rows).T


def _simulate_trips(policy: Controller, logged_trips: Sequence[MicroTrip], bus: Bus) -> list[MicroTrip]:
    """Return ``logged_trips`` with the motion that ``policy`` produces over the same distances and grades."""
    trip_count = len(logged_trips)
    params = build_bus_params(bus)
    lengths_m = np.array([trip.length_m for trip in logged_trips])
    passengers = np.array([trip.passengers for trip in logged_trips], float)
    profile_offsets_m = np.cumsum(lengths_m + PROFILE_GAP_M) - lengths_m
    profile_positions_m = np.concatenate(
        [offset_m + trip.position_m for offset_m, trip in zip(profile_offsets_m, logged_trips, strict=True)]
    )
    profile_grades = np.concatenate([trip.grade for trip in logged_trips])

    # Each trip ends at its time limit, unless it ends earlier.
    end_steps = np.array([2 * len(trip.speed_mps) + 30 for trip in logged_trips])
    speeds_mps, positions_m, grades = np.zeros((3, end_steps.max() + 1, trip_count))
    rewards = np.zeros(trip_count, np.float32)
    action_function = policy.start(_MicroTripSpaces(trip_count))
    step = 0
    while step < end_steps.max():
        query_positions_m = profile_offsets_m + positions_m[step].clip(max=lengths_m)
        grades[step] = np.interp(query_positions_m, profile_positions_m, profile_grades)
        remaining_m = lengths_m - positions_m[step]
        observations = compute_offline_observations(speeds_mps[step], grades[step], passengers, remaining_m)
        actions = _check_actions(action_function(observations, rewards, np.full(trip_count, step == 0)), trip_count)
        speeds_mps[step + 1] = _compute_next_speeds_mps(params, passengers, speeds_mps[step], grades[step], actions)
        positions_m[step + 1] = positions_m[step] + (speeds_mps[step] + speeds_mps[step + 1]) / 2 * STEP_S
        step += 1

        remaining_m = lengths_m - positions_m[step]
        has_stopped = (remaining_m <= MAX_SHORTFALL_M) & (speeds_mps[step] <= STANDSTILL_SPEED_MPS)
        end_steps = np.where((remaining_m <= 0) | has_stopped, np.minimum(end_steps, step), end_steps)

    return [
        trip._replace(
            speed_mps=speeds_mps[: end_steps[index] + 1, index].copy(),
            position_m=positions_m[: end_steps[index] + 1, index].copy(),
            grade=grades[: end_steps[index] + 1, index].copy(),
        )
        for index, trip in enumerate(logged_trips)
    ]


def _check_actions(actions: np.ndarray, trip_count: int) -> np.ndarray:
    """Return one finite acceleration per trip, or raise ValueError."""
    actions = np.array(actions, float)
    if actions.shape != (trip_count, 1):
        raise ValueError(f"actions must have shape {(trip_count, 1)}, got {actions.shape}")
    if not np.isfinite(actions).all():
        raise ValueError(f"actions must be finite, got {actions[~np.isfinite(actions)][0]}")
    return actions[:, 0]


@kernel
def _compute_next_speeds_mps(
    params: BusParams, passengers: np.ndarray, speeds_mps: np.ndarray, grades: np.ndarray, requested_mps2: np.ndarray
) -> np.ndarray:
    next_speeds_mps = np.empty(len(speeds_mps))
    for index, speed_mps in enumerate(speeds_mps):
        mass_kg = compute_mass_kg(params, passengers[index])
        # Over a whole second the speed changes enough to matter, so the power limit applies at the midpoint.
        midpoint_speed_mps = speed_mps + max(requested_mps2[index], 0) * STEP_S / 2
        next_speeds_mps[index] = integrate_speed_mps(
            params, mass_kg, speed_mps, requested_mps2[index], grades[index], STEP_S, midpoint_speed_mps
        )
    return next_speeds_mps


def _compute_trip_metrics(trip: MicroTrip, logged_trip: MicroTrip, bus: Bus) -> dict[str, object]:
    accelerations_mps2 = trip.acceleration_mps2
    final_speed_mps = trip.speed_mps[-1]
    remaining_m = logged_trip.length_m - trip.length_m
    # The speed at the end of the logged distance, at the last step's constant acceleration.
    arrival_speed_mps = np.sqrt(max(final_speed_mps**2 + 2 * accelerations_mps2[-1] * min(remaining_m, 0), 0))

    remaining_fraction = max(remaining_m, 0) / logged_trip.length_m
    time_s = trip.duration_s + final_speed_mps / FINAL_BRAKING_MPS2 + remaining_fraction * logged_trip.duration_s
    logged_drive_kj = compute_trip_drive_power_kw(logged_trip, bus).sum()
    drive_kj = compute_trip_drive_power_kw(trip, bus).sum() + remaining_fraction * max(logged_drive_kj, 0)
    decelerations_mps2 = accelerations_mps2[accelerations_mps2 < 0]
    return {
        "log": logged_trip.log,
        "distance_m": logged_trip.length_m,
        "arrived": bool(remaining_m <= MAX_SHORTFALL_M and arrival_speed_mps <= MAX_ARRIVAL_SPEED_MPS),
        "energy_kwh": (drive_kj + logged_trip.auxiliary_kw * time_s) / 3600,
        "time_s": time_s,
        "braking_mps2": decelerations_mps2.mean() if len(decelerations_mps2) else 0.0,
        "rms_acceleration_mps2": np.sqrt(np.mean(accelerations_mps2**2)),
        "top_speed_mps": trip.speed_mps.max(),
    }
