"""The energy analysis of logs, after Section 3 of the bus paper."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from ecodrive.bus.channels import compute_steps_within_logs_s, validate_log_schema
from ecodrive.bus.config import Bus, compute_loaded_mass_kg
from ecodrive.bus.logs.locations import find_halts, find_locations, find_visits, sum_row_ranges
from ecodrive.core.units import STANDSTILL_SPEED_MPS
from ecodrive.sim.road_load import compute_road_load_n

PROFILE_BIN_COUNT = 25
# The correlation test omits this first fraction of a segment, in which the bus accelerates from the stop.
LAUNCH_FRACTION = 0.2
MIN_SEGMENT_LENGTH_M = 50.0
MIN_FORCE_BALANCE_SPEED_MPS = 1.0


@dataclass(frozen=True, eq=False)
class Analysis:
    """The result of `analyse`. Equation numbers are those of the bus paper.

    Attributes:
        auxiliary_kw: The mean power at a standstill in service, without outliers.
        pearson_r: The correlation between mean power and halt count over ``profile``, beyond its first fifth.
        p_value: The two-sided p-value of that correlation.
        rows: For each row of the logs: ``drive_kw = power_kw - auxiliary_kw`` (Eq. 1); ``force_balance_mps2``, the
            acceleration that this power implies (Eq. 2 and 3), which is NaN below 1 m/s; and ``share``, the
            normalised distance along its segment.
        places: The locations of stops and intersections.
        segments: Each drive from one location to the next, with its specific consumption ``kwh_per_km`` (Eq. 4).
        profile: Power and halt count against the normalised distance from a stop to an intersection.
    """

    auxiliary_kw: float
    pearson_r: float
    p_value: float
    rows: pd.DataFrame = field(repr=False)
    places: pd.DataFrame = field(repr=False)
    segments: pd.DataFrame = field(repr=False)
    profile: pd.DataFrame = field(repr=False)

    def costliest(self, count: int = 10, least_runs: int = 3) -> pd.DataFrame:
        """Rank the pairs of consecutive locations by energy per km.

        Args:
            count: The maximum number of rows.
            least_runs: The minimum number of drives between a pair.

        Returns:
            One row per pair, with the means over its drives, in descending order of ``kwh_per_km``.
        """
        pairs = self.segments.groupby(["start", "end"]).agg(
            runs=("log", "size"),
            distance_m=("distance_m", "mean"),
            energy_kwh=("energy_kwh", "mean"),
            halts=("halts", "mean"),
        )
        pairs["kwh_per_km"] = 1e3 * pairs.energy_kwh / pairs.distance_m
        return pairs[pairs.runs >= least_runs].nlargest(count, "kwh_per_km").reset_index()


def analyse(
    logs: pd.DataFrame,
    *,
    stops: ArrayLike | None = None,
    intersections: ArrayLike | None = None,
    bus: Bus | None = None,
) -> Analysis:
    """Split the logged energy into auxiliaries and driving, and by the segments between stops and intersections.

    Args:
        logs: A table from `read_logs`, at any sample interval.
        stops: ``(latitude, longitude)`` pairs in the logs' coordinate system. The default is where doors open.
        intersections: Likewise. The default is where the bus often halts with closed doors.
        bus: The vehicle of the force balance. Pass the result of `calibrate`.

    Returns:
        The figures and tables of the analysis.

    Raises:
        ValueError: If ``stops`` or ``intersections`` are not pairs of degrees.
    """
    validate_log_schema(logs)
    auxiliary_kw, is_outlier = _estimate_auxiliary_power(logs)
    rows = logs[["log", "speed_mps", "power_kw", "in_service"]].assign(outlier=is_outlier)
    rows["drive_kw"] = logs.power_kw - auxiliary_kw
    rows["force_balance_mps2"] = _compute_force_balance_mps2(logs, rows.drive_kw.to_numpy(), bus or Bus())

    halts = find_halts(logs)
    locations = find_locations(logs, halts, stops, intersections)
    segments = _build_segments(logs, halts, find_visits(logs, halts, locations))
    approaches = segments[(segments.start_kind == "stop") & (segments.end_kind == "intersection")]
    rows["share"] = _compute_normalized_distances(logs, approaches if len(approaches) else segments)
    profile = _build_profile(rows, halts)
    pearson_r, p_value = _correlate_power_with_halts(profile)
    return Analysis(
        auxiliary_kw=auxiliary_kw,
        pearson_r=pearson_r,
        p_value=p_value,
        rows=rows,
        places=locations,
        segments=segments.drop(columns=["first_row", "last_row"]),
        profile=profile,
    )


def _estimate_auxiliary_power(logs: pd.DataFrame) -> tuple[float, pd.Series]:
    """Return the mean power at a standstill in service without outliers, and which rows are such outliers."""
    is_standing = ((logs.speed_mps <= STANDSTILL_SPEED_MPS) & logs.in_service).to_numpy()
    # The fences are wider than Tukey's, so that a heater's on-off cycles are kept.
    low_kw, high_kw = logs.power_kw[is_standing].quantile([0.05, 0.95])
    margin_kw = (high_kw - low_kw) / 2
    is_within_fences = logs.power_kw.between(low_kw - margin_kw, high_kw + margin_kw)
    return float(logs.power_kw[is_standing & is_within_fences].mean()), is_standing & ~is_within_fences


def _compute_force_balance_mps2(logs: pd.DataFrame, drive_kw: np.ndarray, bus: Bus) -> np.ndarray:
    """Return ``(wheel power / v - road load) / m``."""
    speeds_mps = logs.speed_mps.where(logs.speed_mps >= MIN_FORCE_BALANCE_SPEED_MPS).to_numpy()
    masses_kg = compute_loaded_mass_kg(bus, logs.passengers.to_numpy())
    wheel_w = 1e3 * drive_kw * np.where(drive_kw > 0, bus.drive_efficiency, 1 / max(bus.regen_efficiency, 0.01))
    drag_area_m2 = float(bus.drag_coefficient * bus.frontal_area_m2)
    road_load_n = compute_road_load_n(
        masses_kg, bus.rolling_resistance, drag_area_m2, speeds_mps, logs.grade.to_numpy()
    )
    return (wheel_w / speeds_mps - road_load_n) / masses_kg


def _build_segments(logs: pd.DataFrame, halts: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    """Return the uninterrupted drives in service between consecutive visits."""
    origins = visits[:-1]
    destinations = visits[1:]
    first_rows = origins.departure_row.to_numpy(int)
    last_rows = destinations.arrival_row.to_numpy(int)
    steps_s = compute_steps_within_logs_s(logs)
    distances_m = logs.distance_m.to_numpy()
    powers_kw = logs.power_kw.to_numpy()
    step_energies_kj = (powers_kw + np.roll(powers_kw, -1)) / 2 * steps_s
    halt_counts = np.searchsorted(halts.first_row, last_rows) - np.searchsorted(halts.first_row, first_rows, "right")
    segments = pd.DataFrame(
        {
            "log": logs.log.iloc[first_rows].to_numpy(),
            "start_s": logs.time_s.to_numpy()[first_rows],
            "start": origins.name.to_numpy(),
            "end": destinations.name.to_numpy(),
            "start_kind": origins.kind.to_numpy(),
            "end_kind": destinations.kind.to_numpy(),
            "distance_m": distances_m[last_rows] - distances_m[first_rows],
            "time_s": sum_row_ranges(steps_s, first_rows, last_rows),
            "energy_kwh": sum_row_ranges(step_energies_kj, first_rows, last_rows) / 3600,
            "halts": halt_counts,
            "first_row": first_rows,
            "last_row": last_rows,
        }
    )
    is_interruption = (steps_s == 0) | ~logs.in_service.to_numpy()
    is_uninterrupted = sum_row_ranges(is_interruption, first_rows, last_rows) == 0
    segments = segments[is_uninterrupted & (segments.distance_m >= MIN_SEGMENT_LENGTH_M)].reset_index(drop=True)
    return segments.assign(kwh_per_km=1e3 * segments.energy_kwh / segments.distance_m)


def _compute_normalized_distances(logs: pd.DataFrame, segments: pd.DataFrame) -> np.ndarray:
    """Return the fraction of its segment that each row has covered, or NaN outside ``segments``."""
    fractions = np.full(len(logs), np.nan)
    distances_m = logs.distance_m.to_numpy()
    for segment in segments.itertuples():
        rows = slice(segment.first_row + 1, segment.last_row + 1)
        fractions[rows] = (distances_m[rows] - distances_m[segment.first_row]) / segment.distance_m
    return fractions


def _build_profile(rows: pd.DataFrame, halts: pd.DataFrame) -> pd.DataFrame:
    bin_indices = (rows.share * PROFILE_BIN_COUNT).clip(upper=PROFILE_BIN_COUNT - 1) // 1
    profile = rows.power_kw.groupby(bin_indices).agg(mean_power_kw="mean", std_power_kw="std")
    profile = profile.reindex(range(PROFILE_BIN_COUNT))
    profile["halts"] = bin_indices.iloc[halts.first_row].value_counts().reindex(profile.index, fill_value=0)
    bin_centers = pd.Index((np.arange(PROFILE_BIN_COUNT) + 0.5) / PROFILE_BIN_COUNT, name="share")
    return profile.set_axis(bin_centers).reset_index()


def _correlate_power_with_halts(profile: pd.DataFrame) -> tuple[float, float]:
    """Return Pearson's r and its p-value, or NaN if either variable is constant."""
    tested_bins = profile[profile.share > LAUNCH_FRACTION].dropna(subset="mean_power_kw")
    if min(tested_bins.mean_power_kw.nunique(), tested_bins.halts.nunique()) < 2:
        return np.nan, np.nan
    result = stats.pearsonr(tested_bins.mean_power_kw, tested_bins.halts)
    return float(result.statistic), float(result.pvalue)
