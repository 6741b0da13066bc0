"""The preview: a forecast of each trip's load, which is all that previewing controllers know of the future."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.sim.records import make_record_dtype
from ecodrive.truck.chassis import NOMINAL_DRIVETRAIN_EFFICIENCY
from ecodrive.truck.config import Truck
from ecodrive.truck.cost_to_go import CostToGo, build_cost_to_go
from ecodrive.truck.episode_sampling import PreviewKind
from ecodrive.truck.map_forecast import forecast_from_map
from ecodrive.truck.powertrain.params import build_powertrain, get_params
from ecodrive.truck.reserves import DEFAULT_ZONE_MARGIN, EXACT_ZONE_MARGIN, compute_reserves_j
from ecodrive.truck.running_optimum import build_running_table

# The distance to the next zone or charger is reported up to this.
MAX_EVENT_DISTANCE_M = 100_000.0
# The map forecast is corrected by its error so far. The prior is this long at the minimum-BSFC power, without error.
CORRECTION_PRIOR_S = 1_200
MIN_CORRECTION = 0.85
MAX_CORRECTION = 1.3
ERROR_EMA_S = 60.0


class ForecastSample:
    """One predicted second, at a demand scale of 1."""

    demand_w: float
    charger_w: float
    engine_allowed: float
    reserve_j: float  # the energy to keep above the battery's minimum
    cumulative_demand_j: float
    kinetic_energy_j: float
    # The distances to the next engine-off zone and the next charger.
    zone_m: float
    charger_m: float
    # The first row from this one in which the engine may not run, or else the forecast's last.
    engine_stop_row: int
    last_row: int


class Alignment:
    """How one row of the true demand profile relates to the forecast. It depends on no later demand."""

    forecast_row: int
    correction: float  # the factor on the predicted demand
    error_w: float  # an exponential moving average (EMA) of the forecast's absolute error


FORECAST_SAMPLE_DTYPE = make_record_dtype(ForecastSample)
ALIGNMENT_DTYPE = make_record_dtype(Alignment)


class Preview(NamedTuple):
    """The forecasts of all trips, one after the other.

    Attributes:
        forecast: The `ForecastSample` records.
        alignment: An `Alignment` for each row of the true demand profile.
        cost_to_go: That of the forecast.
        running_table: The result of `build_running_table`.
    """

    forecast: np.ndarray
    alignment: np.ndarray
    cost_to_go: CostToGo
    running_table: np.ndarray


def build_preview(
    truck: Truck,
    profiles: Sequence[np.ndarray],
    *,
    kind: PreviewKind,
    seed: int,
    stated_lengths_m: np.ndarray,
    scale_range: tuple[float, float],
    target_j: float,
) -> Preview:
    """Forecast each trip.

    Args:
        truck: The vehicle.
        profiles: The true `DemandSample` records of each trip.
        kind: What the forecast knows.
        seed: Determines the errors of a map forecast.
        stated_lengths_m: The length of each forecast.
        scale_range: The smallest and the largest demand scale of the episodes.
        target_j: The stored energy at which the trips should end.
    """
    powertrain = build_powertrain(truck)
    zone_margin = EXACT_ZONE_MARGIN if kind == "exact" else DEFAULT_ZONE_MARGIN
    predicted_profiles = []
    forecasts = []
    alignments = []
    row_count = 0
    for profile, stated_length_m in zip(profiles, stated_lengths_m, strict=True):
        if kind == "map":
            predicted, rows = forecast_from_map(powertrain, profile, seed)
        else:
            predicted = profile
            rows = np.arange(len(profile))
        if stated_length_m != profile["distance_m"][-1]:
            predicted = _change_length(predicted, stated_length_m)

        forecast = np.zeros(len(predicted), FORECAST_SAMPLE_DTYPE)
        alignment = np.zeros(len(profile), ALIGNMENT_DTYPE)
        alignment["forecast_row"] = np.minimum(rows, len(forecast) - 1)
        _fill_forecast(predicted, row_count, forecast)
        forecast["reserve_j"] = compute_reserves_j(powertrain, predicted, zone_margin)
        _track_errors(profile, forecast, CORRECTION_PRIOR_S * get_params(powertrain).min_bsfc_power_w, alignment)
        alignment["forecast_row"] += row_count
        predicted_profiles.append(predicted)
        forecasts.append(forecast)
        alignments.append(alignment)
        row_count += len(forecast)

    if kind == "map":
        scale_range = (MIN_CORRECTION * scale_range[0], MAX_CORRECTION * scale_range[1])
    cost_to_go = build_cost_to_go(truck, predicted_profiles, scale_range, target_j, zone_margin)
    return Preview(np.concatenate(forecasts), np.concatenate(alignments), cost_to_go, build_running_table(truck))


def _change_length(profile: np.ndarray, length_m: float) -> np.ndarray:
    """Cut a profile at ``length_m``, or extend it to there at its mean speed and demand while moving."""
    true_length_m = profile["distance_m"][-1]
    if length_m <= true_length_m:
        return profile[: max(int(np.searchsorted(profile["distance_m"], length_m)), 1) + 1]
    moving_time_s = max(int(np.count_nonzero(np.diff(profile["distance_m"]))), 1)
    extension = np.zeros(1 + round(moving_time_s * (length_m / max(true_length_m, 1.0) - 1) + 1), profile.dtype)
    extension["distance_m"] = np.linspace(true_length_m, length_m, len(extension))
    extension["demand_w"] = profile["demand_w"][:-1].sum() / moving_time_s
    extension["engine_allowed"] = 1
    extension["key_on"] = 1
    return np.concatenate([profile[:-1], extension])


@kernel
def _fill_forecast(predicted: np.ndarray, first_row: int, forecast: np.ndarray) -> None:
    """Fill ``forecast`` from the predicted `DemandSample` records. Its row indices start at ``first_row``."""
    cumulative_demand_j = 0.0
    for row in range(len(forecast)):
        forecast[row].cumulative_demand_j = cumulative_demand_j
        cumulative_demand_j += predicted[row].demand_w

    last_row = len(forecast) - 1
    engine_stop_row = last_row
    zone_position_m = np.inf
    charger_position_m = np.inf
    for row in range(last_row, -1, -1):
        source = predicted[row]
        if source.charger_w > 0:
            charger_position_m = source.distance_m
        if not source.engine_allowed:
            engine_stop_row = row
            if source.key_on:
                zone_position_m = source.distance_m

        sample: ForecastSample = forecast[row]
        sample.demand_w = source.demand_w
        sample.charger_w = source.charger_w
        sample.engine_allowed = source.engine_allowed
        sample.kinetic_energy_j = source.kinetic_energy_j
        sample.zone_m = min(zone_position_m - source.distance_m, MAX_EVENT_DISTANCE_M)
        sample.charger_m = min(charger_position_m - source.distance_m, MAX_EVENT_DISTANCE_M)
        sample.engine_stop_row = first_row + engine_stop_row
        sample.last_row = first_row + last_row


@kernel
def _track_errors(profile: np.ndarray, forecast: np.ndarray, prior_j: float, alignment: np.ndarray) -> None:
    """Fill the correction and the mean error of ``alignment``, from the demand up to each row."""
    demand_j = 0.0
    error_w = 0.0
    correction = 1.0
    initial_kinetic_error_j = profile[0].kinetic_energy_j - forecast[0].kinetic_energy_j
    for row in range(len(profile)):
        aligned: Alignment = alignment[row]
        sample: ForecastSample = forecast[aligned.forecast_row]
        if aligned.forecast_row < len(forecast) - 1:
            # An error in kinetic energy is temporary, so it says nothing about the rest of the trip.
            kinetic_error_j = profile[row].kinetic_energy_j - sample.kinetic_energy_j - initial_kinetic_error_j
            error_j = demand_j - sample.cumulative_demand_j - kinetic_error_j / NOMINAL_DRIVETRAIN_EFFICIENCY
            correction = 1 + error_j / (prior_j + max(sample.cumulative_demand_j, 0.0))
            error_w += (abs(profile[row].demand_w - sample.demand_w) - error_w) / ERROR_EMA_S
        aligned.correction = min(max(correction, MIN_CORRECTION), MAX_CORRECTION)
        aligned.error_w = error_w
        demand_j += profile[row].demand_w
