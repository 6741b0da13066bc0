"""The distribution of episodes: which trip, which slice of it, which demand scale and which initial SOC."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ecodrive.core.validation import check_float, check_int
from ecodrive.sim.records import make_record_dtype
from ecodrive.truck.cycles import Cycle
from ecodrive.truck.powertrain.params import PowertrainParams, convert_soc_to_energy_j

type PreviewKind = Literal["map", "exact"]

DEFAULT_INITIAL_SOC = 0.85
DEFAULT_TARGET_SOC = 0.165
MAX_LAPS = 1_000
# Row indices are stored as float64, which is exact up to here.
MAX_SLICE_S = 2**52
# A slice within a trip starts with the stored energy that gives a required duty in this range.
MIN_SLICE_DUTY = -0.25
MAX_SLICE_DUTY = 1.2


@dataclass(frozen=True)
class EpisodeSettings:
    """The arguments of `TruckVectorEnv` that define its episodes."""

    cycles: tuple[Cycle, ...]
    laps: tuple[int, int]
    demand_scale: tuple[float, float] | None
    initial_soc: tuple[float, ...]
    target_soc: float
    slice_s: int | None
    stated_length: float | Sequence[float]
    in_order: bool
    preview: PreviewKind | None
    forecast_seed: int

    def __post_init__(self) -> None:
        _check_pair("laps", self.laps)
        check_int("laps[0]", self.laps[0])
        check_int("laps[1]", self.laps[1], self.laps[0], MAX_LAPS)
        if self.demand_scale is not None:
            _check_pair("demand_scale", self.demand_scale)
            check_float("demand_scale[0]", self.demand_scale[0], 0.01, 10)
            check_float("demand_scale[1]", self.demand_scale[1], self.demand_scale[0], 10)
        if not self.initial_soc:
            raise ValueError("initial_soc must hold at least one value, got none")
        if self.slice_s is not None:
            check_int("slice_s", self.slice_s, 1, MAX_SLICE_S)
        stated_lengths = np.ravel(self.stated_length).tolist()
        if not stated_lengths:
            raise ValueError("stated_length must hold at least one value, got none")
        for stated_length in stated_lengths:
            check_float("stated_length", stated_length, 0.1, 10)
        if self.preview not in (None, "map", "exact"):
            raise ValueError(f"preview must be None, 'map' or 'exact', got {self.preview!r}")
        check_int("forecast_seed", self.forecast_seed, 0)

    def build_trips(self) -> list[Cycle]:
        """Return each cycle, repeated for each lap count."""
        lap_counts = range(self.laps[0], self.laps[1] + 1)
        return [cycle.repeat(lap_count) for cycle in self.cycles for lap_count in lap_counts]


class EpisodeStart:
    """The initial conditions of one episode. The first five fields are those of `TruckState`."""

    row: float
    last_row: float
    stop_row: float
    trip_m: float
    demand_scale: float
    # The stored energy at the trip's start.
    initial_energy_j: float
    # For a slice within a trip, the `TruckState.needed_duty` to start at, which sets the stored energy. Otherwise NaN.
    duty: float
    # The position between the SOC limits to use if that duty would need an energy outside them.
    fallback_fraction: float


EPISODE_START_DTYPE = make_record_dtype(EpisodeStart)


class EpisodeSampler:
    """Draws episodes from trips whose demand profiles are stored one after the other.

    Attributes:
        first_rows: The index of each trip's first row in the concatenated profile.
        last_rows: The index of each trip's last row.
        stated_lengths_m: The length of each trip that the controller is told.
        scale_range: The smallest and the largest demand scale.
    """

    def __init__(
        self, settings: EpisodeSettings, params: PowertrainParams, profile: np.ndarray, row_counts: Sequence[int]
    ) -> None:
        self._settings = settings
        self._durations_s = np.array(row_counts) - 1
        self.last_rows = np.cumsum(row_counts) - 1
        self.first_rows = self.last_rows - self._durations_s
        length_factors = np.resize(settings.stated_length, len(row_counts))
        self.stated_lengths_m = length_factors * profile["distance_m"][self.last_rows]
        self._initial_energies_j = convert_soc_to_energy_j(params, settings.initial_soc)
        if settings.demand_scale is None:
            self.scale_range = _compute_default_demand_scale(params, profile)
        else:
            self.scale_range = settings.demand_scale

    def sample(self, env_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return an `EpisodeStart` record for each env."""
        trip_draws, offset_draws, scale_draws, soc_draws, duty_draws = rng.random((5, len(env_indices)))
        trip_count = len(self.last_rows)
        trip_indices = env_indices % trip_count if self._settings.in_order else (trip_draws * trip_count).astype(int)
        soc_indices = (soc_draws * len(self._initial_energies_j)).astype(int)
        min_scale, max_scale = self.scale_range

        starts = np.empty(len(env_indices), EPISODE_START_DTYPE)
        starts["last_row"] = self.last_rows[trip_indices]
        starts["trip_m"] = self.stated_lengths_m[trip_indices]
        starts["demand_scale"] = min_scale + scale_draws * (max_scale - min_scale)
        starts["initial_energy_j"] = self._initial_energies_j[soc_indices]
        starts["fallback_fraction"] = soc_draws
        slice_s = self._settings.slice_s
        if slice_s is None:
            starts["row"] = self.first_rows[trip_indices]
            starts["stop_row"] = starts["last_row"]
            starts["duty"] = np.nan
        else:
            # Slices may extend beyond either end of the trip, so its first and last seconds are sampled often enough.
            offsets_s = np.floor(offset_draws * (self._durations_s[trip_indices] + slice_s - 1)) - slice_s + 1
            duties = MIN_SLICE_DUTY + duty_draws * (MAX_SLICE_DUTY - MIN_SLICE_DUTY)
            starts["row"] = self.first_rows[trip_indices] + np.maximum(offsets_s, 0)
            starts["stop_row"] = starts["row"] + slice_s
            starts["duty"] = np.where(offsets_s > 0, duties, np.nan)
        return starts


def validate_cycles(cycles: Cycle | Sequence[Cycle]) -> tuple[Cycle, ...]:
    """Return one cycle or several as a tuple.

    Raises:
        TypeError: If ``cycles`` is empty or holds anything but `Cycle` objects.
    """
    cycle_tuple = (cycles,) if isinstance(cycles, Cycle) else tuple(cycles)
    if not cycle_tuple or not all(isinstance(cycle, Cycle) for cycle in cycle_tuple):
        raise TypeError(
            "cycles must hold at least one Cycle, from truck.cycle(name), Cycle.read(path) or Cycle(speed), "
            f"got {cycles!r:.80}"
        )
    return cycle_tuple


def _compute_default_demand_scale(params: PowertrainParams, profile: np.ndarray) -> tuple[float, float]:
    """Return a range whose upper end takes the mean demand to 70% of the generator's power, within 1.2 to 2.5."""
    high_load_scale = 0.7 * params.max_generator_w / max(profile["demand_w"].mean(), 1)
    return 0.7, float(np.clip(high_load_scale, 1.2, 2.5))


def _check_pair(name: str, value: tuple[float, float]) -> None:
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be a pair (minimum, maximum), got {value!r}")
