"""The estimated time of arrival (ETA) that a connected bus can compute from its map and SPaT messages.

The ETA is the time at which a reference driver would reach the reference stop: the first stop beyond the signals
whose signal phase and timing (SPaT) messages have arrived, or the finish line. It is a mean over quantiles of the
dwell-time distribution, and never uses the dwell times that were drawn for the run.
"""

from typing import NamedTuple

import numpy as np

from ecodrive.bus.physics.energy import BusParams
from ecodrive.bus.physics.records import SectionRecord
from ecodrive.bus.physics.signals import get_green_window_s
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel
from ecodrive.sim.records import make_record_dtype

# The reference driver uses this fraction of each comfort limit, up to the maxima below.
REFERENCE_LIMIT_FRACTION = 0.9
MAX_REFERENCE_ACCELERATION_MPS2 = 1.4
MAX_REFERENCE_BRAKING_MPS2 = 2.0
MAX_LEG_COUNT = 16
NO_SIGNAL = -1
# The medians of the eight equally likely intervals of a standard normal distribution.
DWELL_QUANTILES = np.array([-1.534, -0.887, -0.489, -0.157, 0.157, 0.489, 0.887, 1.534])
QUANTILE_COUNT = len(DWELL_QUANTILES)


class LegRecord:
    """The drive to the next signal or stop."""

    signal_index: int  # of the signal at the end of the leg, or NO_SIGNAL for a stop or the finish line
    travel_time_s: float
    time_loss_s: float  # at a stop, the median dwell time; at a signal, the start-up loss after a red


LEG_DTYPE = make_record_dtype(LegRecord)


class RoutePlan(NamedTuple):
    """The first ``leg_count`` rows of ``legs`` lead to the reference stop. ``dwell_factors`` scale median dwells."""

    legs: np.ndarray
    leg_count: int
    dwell_factors: np.ndarray


@kernel
def plan_route(
    params: BusParams, signals: np.ndarray, stops: np.ndarray, sections: np.ndarray, state: BusState
) -> RoutePlan:
    """Return the legs from the bus to the reference stop."""
    dwell_factors = np.empty(QUANTILE_COUNT)
    for index in range(QUANTILE_COUNT):
        dwell_factors[index] = np.exp(state.dwell_spread * DWELL_QUANTILES[index])
    legs = np.empty(MAX_LEG_COUNT, LEG_DTYPE)
    leg_count = fill_legs(params, signals, stops, sections, state, legs)
    return RoutePlan(legs, leg_count, dwell_factors)


@kernel
def compute_eta_s(signals: np.ndarray, plan: RoutePlan, start_time_s: float) -> float:
    """Return the mean ETA at the reference stop, for a bus that is at its current position at ``start_time_s``."""
    eta_sum_s = 0.0
    for sample_index in range(QUANTILE_COUNT):
        time_s = start_time_s
        quantile_index = sample_index
        for leg_index in range(plan.leg_count):
            leg: LegRecord = plan.legs[leg_index]
            time_s += leg.travel_time_s
            if leg.signal_index != NO_SIGNAL:
                green_start_s = get_green_window_s(signals[leg.signal_index], time_s)[0]
                time_s = max(time_s, green_start_s + leg.time_loss_s)
            else:
                time_s += leg.time_loss_s * plan.dwell_factors[quantile_index]
                # A full-period linear congruential step decorrelates the quantiles of consecutive stops.
                quantile_index = (5 * quantile_index + 3) % QUANTILE_COUNT
        eta_sum_s += time_s
    return eta_sum_s / QUANTILE_COUNT


@kernel(inline="always")
def predict_signal_arrival(plan: RoutePlan, start_time_s: float) -> tuple[float, float]:
    """Return the ETA at the first signal of ``plan`` with median dwell times, and the driving time to it."""
    arrival_s = start_time_s
    driving_time_s = 0.0
    for leg_index in range(plan.leg_count):
        leg: LegRecord = plan.legs[leg_index]
        arrival_s += leg.travel_time_s
        driving_time_s += leg.travel_time_s
        if leg.signal_index != NO_SIGNAL:
            break
        arrival_s += leg.time_loss_s
    return arrival_s, driving_time_s


@kernel
def fill_legs(
    params: BusParams, signals: np.ndarray, stops: np.ndarray, sections: np.ndarray, state: BusState, legs: np.ndarray
) -> int:
    """Write one leg per stop and known signal up to the reference stop, and return their number."""
    section: SectionRecord = sections[int(state.section_index)]
    position_m = state.position_m
    speed_mps = state.speed_mps
    stop_index = int(state.stop_index)
    signal_index = int(state.signal_index)
    free_flow_time_s = section.free_flow_time_s + (position_m - section.position_m) / section.limit_mps

    for leg_index in range(MAX_LEG_COUNT):
        ends_at_signal = (
            signal_index < state.spat_horizon_index and signals[signal_index].position_m < stops[stop_index].position_m
        )
        if leg_index == MAX_LEG_COUNT - 1:
            ends_at_signal = False
            stop_index = int(state.reference_stop_index)
        if ends_at_signal:
            end_position_m = signals[signal_index].position_m
            end_free_flow_time_s = signals[signal_index].free_flow_time_s
        else:
            end_position_m = stops[stop_index].position_m
            end_free_flow_time_s = stops[stop_index].free_flow_time_s
        ends_at_finish = end_position_m > state.length_m
        if ends_at_finish:
            end_position_m = state.length_m
            end_free_flow_time_s = state.free_flow_time_s

        distance_m = max(end_position_m - position_m, 1e-3)
        limit_mps = distance_m / (end_free_flow_time_s - free_flow_time_s) if distance_m > 1 else section.limit_mps
        ends_at_rest = not (ends_at_signal or ends_at_finish)
        travel_time_s, end_speed_mps = _predict_leg(params, distance_m, speed_mps, limit_mps, ends_at_rest)

        leg: LegRecord = legs[leg_index]
        leg.signal_index = signal_index if ends_at_signal else NO_SIGNAL
        leg.travel_time_s = travel_time_s
        if ends_at_signal:
            leg.time_loss_s = _compute_start_up_loss_s(params, distance_m, speed_mps, end_speed_mps, limit_mps)
            signal_index += 1
        elif ends_at_finish or stop_index >= state.reference_stop_index:
            leg.time_loss_s = 0.0
            return leg_index + 1
        else:
            leg.time_loss_s = stops[stop_index].median_dwell_s
            stop_index += 1

        position_m = end_position_m
        free_flow_time_s = end_free_flow_time_s
        speed_mps = end_speed_mps
    return MAX_LEG_COUNT


@kernel(inline="always")
def _get_reference_rates_mps2(params: BusParams) -> tuple[float, float]:
    """Return the reference driver's acceleration and deceleration."""
    acceleration_mps2 = min(REFERENCE_LIMIT_FRACTION * params.max_acceleration_mps2, MAX_REFERENCE_ACCELERATION_MPS2)
    braking_mps2 = min(REFERENCE_LIMIT_FRACTION * params.service_braking_mps2, MAX_REFERENCE_BRAKING_MPS2)
    return acceleration_mps2, braking_mps2


@kernel(inline="always")
def _predict_leg(
    params: BusParams, distance_m: float, speed_mps: float, limit_mps: float, ends_at_rest: bool
) -> tuple[float, float]:
    """Return the travel time and the final speed of the reference driver's trapezoidal speed profile."""
    acceleration_mps2, braking_mps2 = _get_reference_rates_mps2(params)
    speed_mps = min(speed_mps, limit_mps)
    if not ends_at_rest:
        peak_speed_squared = speed_mps * speed_mps + 2 * acceleration_mps2 * distance_m
    elif speed_mps * speed_mps >= 2 * braking_mps2 * distance_m:
        return 2 * distance_m / speed_mps, 0.0
    else:
        numerator = 2 * acceleration_mps2 * braking_mps2 * distance_m + braking_mps2 * speed_mps * speed_mps
        peak_speed_squared = numerator / (acceleration_mps2 + braking_mps2)

    peak_speed_mps = min(np.sqrt(peak_speed_squared), limit_mps)
    acceleration_loss_s = (peak_speed_mps - speed_mps) ** 2 / (2 * acceleration_mps2 * peak_speed_mps)
    travel_time_s = distance_m / peak_speed_mps + acceleration_loss_s
    if ends_at_rest:
        return travel_time_s + peak_speed_mps / (2 * braking_mps2), 0.0
    return travel_time_s, peak_speed_mps


@kernel(inline="always")
def _compute_start_up_loss_s(
    params: BusParams, distance_m: float, speed_mps: float, free_speed_mps: float, limit_mps: float
) -> float:
    """Return the time lost after a green starts, by a bus that waits upstream and crosses with a rolling start.

    ``free_speed_mps`` is the speed at which it would have crossed without a red.
    """
    acceleration_mps2, braking_mps2 = _get_reference_rates_mps2(params)
    run_up_m = max(distance_m - speed_mps * speed_mps / (2 * braking_mps2), 0.0)
    crossing_speed_mps = min(np.sqrt(2 * acceleration_mps2 * run_up_m), free_speed_mps)
    squared_deficit = (limit_mps - crossing_speed_mps) ** 2 - (limit_mps - free_speed_mps) ** 2
    acceleration_loss_s = squared_deficit / (2 * acceleration_mps2 * limit_mps)
    return crossing_speed_mps / (2 * params.service_braking_mps2) + acceleration_loss_s
