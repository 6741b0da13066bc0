"""Turn the micro-trips of logs into episodes for offline reinforcement learning."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ecodrive.bus.channels import check_sample_interval
from ecodrive.bus.config import Bus, compute_loaded_mass_kg
from ecodrive.bus.logs.calibration import calibrate
from ecodrive.bus.logs.micro_trips import (
    MicroTrip,
    compute_step_means,
    compute_trip_drive_power_kw,
    split_micro_trips,
)
from ecodrive.bus.physics.constants import MAX_ACCELERATION_MPS2
from ecodrive.bus.sensing import HALT_RANGE_M
from ecodrive.core.episodes import Episodes
from ecodrive.core.spec import Spec
from ecodrive.core.units import GRAVITY_MPS2
from ecodrive.core.validation import check_non_negative
from ecodrive.sim.vehicles import encode_vehicle

# The bus paper's four offline features, under the names of the env's built-in features.
OFFLINE_SPEC = Spec(
    features=("speed_mps", "grade", "passengers", "halt_distance_m"),
    centers=(4, 0, 25, 20),
    scales=(3, 0.03, 100, 50),
    action_low=(-MAX_ACCELERATION_MPS2,),
    action_high=(MAX_ACCELERATION_MPS2,),
    interval_s=1.0,
)
KJ_PER_REWARD = 100


@dataclass(frozen=True)
class OfflineReward:
    """The offline reward of the bus paper (its Eq. 5), in units of 100 kJ, with a weight on time added.

    ```text
    reward = w_distance * distance + w_arrival * arrived - cost
    cost = (battery_kw - m * (a + g * grade) * v / 1000 + time_kw + comfort_kw * a^2) / 100
    ```

    ``w_distance`` and ``w_arrival`` are fitted by least squares, so that returns are centred on zero. The cost credits
    kinetic and potential energy at once. Neither changes which driving is best.

    Attributes:
        time_kw: The weight of time, in addition to the auxiliary load. The paper has none.
        comfort_kw: The weight of the squared acceleration, per (m/s²)².
        measured_power: Whether ``battery_kw`` is the logged power. By default it is the calibrated model's, which is
            free of the heater's noise.
    """

    time_kw: float = 8.0
    comfort_kw: float = 3.0
    measured_power: bool = False

    def __post_init__(self) -> None:
        check_non_negative(self, "time_kw", "comfort_kw")


def episodes(logs: pd.DataFrame, bus: Bus | None = None, reward: OfflineReward | None = None) -> Episodes:
    """Build an offline dataset with one episode per micro-trip, from one standstill to the next.

    Args:
        logs: A table from `read_logs`, with a row at least every 2 s.
        bus: The energy model of the reward, which the dataset's spec records. The default is ``calibrate(logs)``.
        reward: The reward's weights.

    Returns:
        Transitions at 1 Hz. The features are ``speed_mps``, ``grade``, ``passengers`` and ``halt_distance_m``, and the
            action is the acceleration.

    Raises:
        ValueError: If the logs are sampled too slowly, or have no complete micro-trip.
    """
    check_sample_interval(logs, "Splitting logs into micro-trips")
    bus = bus or calibrate(logs)
    trips = split_micro_trips(logs, bus)
    costs = [_compute_step_costs(trip, bus, reward or OfflineReward()) for trip in trips]

    regressors = np.array([(trip.length_m, 1) for trip in trips])
    reward_per_m, arrival_reward = np.linalg.lstsq(regressors, [trip_costs.sum() for trip_costs in costs])[0]
    step_distances_m = np.concatenate([np.diff(trip.position_m) for trip in trips])
    is_last = np.concatenate([np.arange(trip.duration_s) == trip.duration_s - 1 for trip in trips])

    observations = [
        compute_offline_observations(trip.speed_mps, trip.grade, trip.passengers, trip.length_m - trip.position_m)
        for trip in trips
    ]
    return Episodes(
        replace(OFFLINE_SPEC, custom_features=(), vehicle=encode_vehicle(bus)),
        observations=np.concatenate([rows[:-1] for rows in observations]),
        actions=np.concatenate([trip.acceleration_mps2 for trip in trips])[:, None] / MAX_ACCELERATION_MPS2,
        rewards=reward_per_m * step_distances_m - np.concatenate(costs) + arrival_reward * is_last,
        next_observations=np.concatenate([rows[1:] for rows in observations]),
        terminated=is_last,
        last=is_last,
    )


def compute_offline_observations(
    speeds_mps: np.ndarray, grades: np.ndarray, passengers: np.ndarray | float, remaining_m: np.ndarray
) -> np.ndarray:
    """Return scaled rows of the features of OFFLINE_SPEC."""
    columns = np.broadcast_arrays(speeds_mps, grades, passengers, np.clip(remaining_m, 0, HALT_RANGE_M))
    return ((np.column_stack(columns) - OFFLINE_SPEC.centers) / OFFLINE_SPEC.scales).astype(np.float32)


def _compute_step_costs(trip: MicroTrip, bus: Bus, reward: OfflineReward) -> np.ndarray:
    if reward.measured_power:
        power_kw = compute_step_means(trip.power_kw)
        time_weight_kw = reward.time_kw
    else:
        power_kw = compute_trip_drive_power_kw(trip, bus)
        time_weight_kw = reward.time_kw + bus.auxiliary_kw
    mass_kg = compute_loaded_mass_kg(bus, trip.passengers)
    conservative_force_n = mass_kg * (trip.acceleration_mps2 + GRAVITY_MPS2 * trip.grade[:-1])
    stored_power_kw = conservative_force_n * compute_step_means(trip.speed_mps) / 1e3
    comfort_cost_kw = reward.comfort_kw * trip.acceleration_mps2**2
    return (power_kw - stored_power_kw + time_weight_kw + comfort_cost_kw) / KJ_PER_REWARD
