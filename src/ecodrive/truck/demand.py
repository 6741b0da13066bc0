"""The demand profile: the trip as a truck drives it while its battery can supply the demand, second by second."""

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.core.units import GRAVITY_MPS2
from ecodrive.sim.records import make_record_dtype
from ecodrive.truck.chassis import NOMINAL_DRIVETRAIN_EFFICIENCY
from ecodrive.truck.cycles import Cycle
from ecodrive.truck.motion import ScheduleSample, compute_motion, get_position_m, get_scheduled_speed_mps
from ecodrive.truck.powertrain.params import PowertrainParams
from ecodrive.truck.readers.limits import MAX_DURATION_S

# Time constants of the exponential moving averages (EMA).
FAST_EMA_S = 15.0
SLOW_EMA_S = 150.0
VARIANCE_EMA_S = 2_500.0
# Slower seconds do not count toward the mean speed of the forecast.
MIN_MOVING_SPEED_MPS = 0.5
# From a charger's DC power to stored energy. Only the energy forecast uses it.
NOMINAL_CHARGE_EFFICIENCY = 0.97
MAX_TRIP_DURATION_S = 2 * MAX_DURATION_S


class DemandSample(ScheduleSample):
    """One row of a demand profile. Speeds and totals hold at the start of the second, and powers during it."""

    cycle_speed_mps: float
    acceleration_mps2: float
    demand_w: float
    wheel_w: float
    friction_w: float
    moving_time_s: float
    # The energy demand so far, without the changes in potential and kinetic energy.
    flat_road_energy_j: float
    kinetic_energy_j: float
    demand_fast_ema_w: float
    demand_slow_ema_w: float
    demand_deviation_w: float
    demand_std_w: float
    speed_ema_mps: float
    # The distance in engine-off zones, and the energy that chargers can store, from here to the trip's end.
    zone_ahead_m: float
    charge_ahead_j: float
    # The distance to the next charger, or else to the trip's end.
    charger_distance_m: float
    # The number of rows to the next waypoint: a zone's end, or a charging stop's start or end. It is 0 if none follows.
    waypoint_offset: int


DEMAND_SAMPLE_DTYPE = make_record_dtype(DemandSample)


def compute_demand_profile(powertrain: np.ndarray, cycle: Cycle) -> np.ndarray:
    """Return a `DemandSample` for each second that the truck takes for ``cycle``, and one for its end.

    If the motor stalls on a route, the profile ends there.

    Raises:
        ValueError: If the truck takes more than two weeks.
    """
    schedule = _build_schedule(cycle)
    capacity = len(schedule) + len(schedule) // 4
    while True:
        profile = np.zeros(capacity, DEMAND_SAMPLE_DTYPE)
        row_count = _follow_schedule(powertrain, schedule, profile)
        if row_count:
            break
        if capacity > MAX_TRIP_DURATION_S:
            raise ValueError(f"The truck takes more than {MAX_TRIP_DURATION_S:,} s for {cycle!r}; slice the cycle")
        capacity = min(4 * capacity, MAX_TRIP_DURATION_S + 1)
    profile = profile[:row_count]
    _compute_moving_averages(profile)
    _index_events(powertrain, profile)
    return profile


def _build_schedule(cycle: Cycle) -> np.ndarray:
    """Return the cycle as records in which the fields of `ScheduleSample` are set."""
    schedule = np.zeros(len(cycle.speed), DEMAND_SAMPLE_DTYPE)
    schedule["speed_mps"] = cycle.speed
    schedule["next_speed_mps"] = np.append(cycle.speed[1:], cycle.speed[-1])
    schedule["grade"] = (cycle.grade + np.append(cycle.grade[1:], cycle.grade[-1])) / 2
    schedule["distance_m"] = cycle.positions_m
    schedule["is_route"] = cycle.indexed_by == "distance"
    schedule["engine_allowed"] = ~(cycle.engine_off_zone | cycle.key_off)
    schedule["key_on"] = ~cycle.key_off
    schedule["charger_w"] = cycle.charger_kw * 1e3
    return schedule


@kernel
def _follow_schedule(powertrain: np.ndarray, schedule: np.ndarray, profile: np.ndarray) -> int:
    """Fill the speeds, powers and running totals of ``profile``. Return its row count, or 0 if it is too short."""
    params: PowertrainParams = powertrain[0]
    last_row = len(schedule) - 1
    row = 0.0
    speed_mps = min(schedule[0].speed_mps, params.max_speed_mps)
    initial_kinetic_energy_j = params.mass_kg * speed_mps**2 / 2
    distance_m = 0.0
    moving_time_s = 0.0
    grade_corrected_energy_j = 0.0
    is_stalled = False
    for second in range(len(profile)):
        scheduled: ScheduleSample = schedule[int(row)]
        motion = compute_motion(params, schedule, row, speed_mps, np.inf)
        mean_speed_mps = (speed_mps + motion.next_speed_mps) / 2

        sample: DemandSample = profile[second]
        sample.speed_mps = speed_mps
        sample.next_speed_mps = motion.next_speed_mps
        sample.grade = motion.grade
        sample.distance_m = get_position_m(schedule, row) if scheduled.is_route else distance_m
        sample.is_route = scheduled.is_route
        sample.engine_allowed = motion.engine_allowed
        sample.key_on = scheduled.key_on
        sample.charger_w = scheduled.charger_w
        sample.cycle_speed_mps = get_scheduled_speed_mps(schedule, row)
        sample.acceleration_mps2 = motion.next_speed_mps - speed_mps
        sample.demand_w = motion.demand_w
        sample.wheel_w = motion.wheel_w
        sample.friction_w = motion.friction_w
        sample.moving_time_s = moving_time_s
        sample.kinetic_energy_j = params.mass_kg * speed_mps**2 / 2
        acceleration_energy_j = (sample.kinetic_energy_j - initial_kinetic_energy_j) / NOMINAL_DRIVETRAIN_EFFICIENCY
        sample.flat_road_energy_j = grade_corrected_energy_j - acceleration_energy_j
        if row == last_row or is_stalled:
            return second + 1

        grade_corrected_energy_j += motion.demand_w - params.mass_kg * GRAVITY_MPS2 * motion.grade * mean_speed_mps
        distance_m += mean_speed_mps
        moving_time_s += mean_speed_mps > MIN_MOVING_SPEED_MPS
        speed_mps = motion.next_speed_mps
        row = min(motion.next_row, last_row)
        is_stalled = motion.is_stalled
    return 0


@kernel
def _index_events(powertrain: np.ndarray, profile: np.ndarray) -> None:
    """Fill the fields of ``profile`` that describe the zones and chargers ahead."""
    params: PowertrainParams = powertrain[0]
    for second in range(len(profile) - 2, -1, -1):
        sample: DemandSample = profile[second]
        next_sample: DemandSample = profile[second + 1]
        length_m = next_sample.distance_m - sample.distance_m
        zone_m = (1 - sample.engine_allowed) * length_m
        charge_j = NOMINAL_CHARGE_EFFICIENCY * min(sample.charger_w, params.max_charge_w)
        sample.zone_ahead_m = next_sample.zone_ahead_m + zone_m
        sample.charge_ahead_j = next_sample.charge_ahead_j + charge_j
        sample.charger_distance_m = 0 if sample.charger_w > 0 else next_sample.charger_distance_m + length_m

        leaves_zone = sample.key_on and next_sample.engine_allowed and not sample.engine_allowed
        parks_in_zone = sample.key_on and not next_sample.key_on and not sample.engine_allowed
        changes_charging = (sample.charger_w > 0) != (next_sample.charger_w > 0)
        if leaves_zone or parks_in_zone or changes_charging or (zone_m > 0 and second == len(profile) - 2):
            sample.waypoint_offset = 1
        elif next_sample.waypoint_offset:
            sample.waypoint_offset = next_sample.waypoint_offset + 1


@kernel
def _compute_moving_averages(profile: np.ndarray) -> None:
    """Fill the causal statistics of ``profile``, which characterize the driving pattern."""
    fast_ema_w = 0.0
    slow_ema_w = 0.0
    deviation_w = 0.0
    speed_ema_mps = 0.0
    long_term_mean_w = 0.0
    long_term_deviation_w = 0.0
    key_on_time_s = 0
    for second in range(len(profile)):
        sample: DemandSample = profile[second]
        if sample.key_on:
            fast_ema_w = _update_ema(fast_ema_w, sample.demand_w, FAST_EMA_S, key_on_time_s)
            slow_ema_w = _update_ema(slow_ema_w, sample.demand_w, SLOW_EMA_S, key_on_time_s)
            deviation_w = _update_ema(deviation_w, abs(sample.demand_w - fast_ema_w), SLOW_EMA_S, key_on_time_s)
            key_on_time_s += 1
        if sample.speed_mps > 0:
            moving_time_s = sample.moving_time_s
            speed_ema_mps = _update_ema(speed_ema_mps, sample.speed_mps, SLOW_EMA_S, moving_time_s)
            long_term_mean_w = _update_ema(long_term_mean_w, sample.demand_w, VARIANCE_EMA_S, moving_time_s)
            residual_w = abs(fast_ema_w - long_term_mean_w)
            long_term_deviation_w = _update_ema(long_term_deviation_w, residual_w, VARIANCE_EMA_S, moving_time_s)
        sample.demand_fast_ema_w = fast_ema_w
        sample.demand_slow_ema_w = slow_ema_w
        sample.demand_deviation_w = deviation_w
        sample.speed_ema_mps = speed_ema_mps
        # For a normal distribution, the standard deviation is sqrt(pi / 2) times the mean absolute deviation.
        sample.demand_std_w = long_term_deviation_w * np.sqrt(np.pi / 2)


@kernel(inline="always")
def _update_ema(average: float, value: float, time_constant_s: float, elapsed_s: float) -> float:
    """Return the next value of an EMA, which is the plain mean until one time constant has elapsed."""
    return average + (value - average) / min(time_constant_s, elapsed_s + 1)
