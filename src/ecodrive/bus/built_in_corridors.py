"""The corridors of the bus paper, and synthetic ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ecodrive.bus.corridors import MAX_LENGTH_M, Corridor, Signal
from ecodrive.core.validation import check_float

PAPER_LENGTH_M = 1547
PAPER_STOPS_M = {"both": (640, 730, 990, 1395), "upstream": (640, 730), "downstream": (990, 1395)}
PAPER_SIGNALS = (Signal(350, 58, 30), Signal(850, 75, 45), Signal(1350, 90, 44))
FULL_LENGTH_M = 15_470
FULL_STOP_COUNT = 31
SPEED_LIMITS_MPS = (8.5, 11.0, 14.0, 16.5)


def corridor(layout: str = "both") -> Corridor:
    """Return a built-in corridor.

    Args:
        layout: ``"both"``, ``"upstream"`` or ``"downstream"``, the stop layouts of the bus paper's 1,547 m corridor.
            Or ``"full"``, which is synthetic, with the 15.47 km and 31 stops of the paper's whole line.

    Returns:
        The corridor.

    Raises:
        ValueError: If there is no such layout.
    """
    layout = str(layout).lower()
    if layout == "full":
        rng = np.random.default_rng(1547)
        spacings = rng.uniform(0.5, 1.5, FULL_STOP_COUNT + 1)
        stops_m = np.round(np.cumsum(spacings)[:-1] / spacings.sum() * FULL_LENGTH_M)
        signals = _draw_signals(rng, FULL_LENGTH_M, mean_spacing_m=520)
        return Corridor(FULL_LENGTH_M, stops_m.tolist(), signals, name="full (synthetic)")
    if layout not in PAPER_STOPS_M:
        raise ValueError(f"layout must be one of {', '.join(PAPER_STOPS_M)}, full, got {layout!r}")
    return Corridor(PAPER_LENGTH_M, PAPER_STOPS_M[layout], PAPER_SIGNALS, name=layout)


def random_corridor(seed: int, length_m: float | None = None) -> Corridor:
    """Draw a synthetic urban corridor. 25% have changing speed limits, and 35% have grades.

    Args:
        seed: Decides the whole corridor.
        length_m: The length. By default it is drawn between 1.2 and 2.8 km.

    Returns:
        The corridor.

    Raises:
        ValueError: If ``length_m`` is not between 200 m and 200 km.
    """
    rng = np.random.default_rng(seed)
    if length_m is None:
        length_m = round(rng.uniform(1_200, 2_800))
    check_float("length_m", length_m, 200, MAX_LENGTH_M)
    result = Corridor(
        length_m,
        stops_m=draw_positions_m(rng, length_m, mean_spacing_m=rng.uniform(350, 750), min_spacing_m=80),
        signals=_draw_signals(rng, length_m, mean_spacing_m=rng.uniform(350, 700)),
        speed_limit_mps=rng.choice(SPEED_LIMITS_MPS[1:], p=[0.15, 0.7, 0.15]),
        traffic_per_h=round(rng.uniform(0, 240)),
        dwell_s=round(rng.uniform(10, 25)),
        dwell_spread=round(rng.uniform(0.15, 0.45), 2),
        name=f"synthetic {seed}",
    )
    if rng.random() < 0.25:
        starts_m = draw_positions_m(rng, length_m, mean_spacing_m=700, min_spacing_m=150)
        result = replace(result, speed_limits=[(start_m, rng.choice(SPEED_LIMITS_MPS)) for start_m in starts_m])
    if rng.random() < 0.35:
        grade_std = rng.uniform(0.005, 0.03)
        starts_m = draw_positions_m(rng, length_m, mean_spacing_m=300, min_spacing_m=60)
        grades = [(start_m, round(grade_std * rng.standard_normal(), 4)) for start_m in starts_m]
        result = replace(result, grades=grades)
    return result


def resolve_corridors(requested: Corridor | Sequence[Corridor] | None) -> list[Corridor]:
    """Return a ``corridor=`` argument as a list. None stands for the default corridor.

    Raises:
        TypeError: If the argument is neither a corridor nor a non-empty list of corridors.
    """
    if requested is None:
        return [corridor()]
    corridors = list(requested) if isinstance(requested, Sequence) else [requested]
    if not corridors or not all(isinstance(item, Corridor) for item in corridors):
        raise TypeError(
            f'corridor must be a Corridor, such as bus.corridor("both"), or a list of them, got {requested!r}'
        )
    return corridors


def _draw_signals(rng: np.random.Generator, length_m: float, mean_spacing_m: float) -> list[Signal]:
    signals = []
    for position_m in draw_positions_m(rng, length_m, mean_spacing_m, min_spacing_m=120):
        cycle_s = round(rng.uniform(50, 110))
        green_s = round(cycle_s * rng.uniform(0.38, 0.65))
        signals.append(Signal(position_m, cycle_s, green_s))
    return signals


def draw_positions_m(
    rng: np.random.Generator, length_m: float, mean_spacing_m: float, min_spacing_m: float
) -> list[float]:
    """Return positions with shifted-gamma spacings, up to 60 m before the finish line."""
    gamma_shape = 2.5
    gamma_scale_m = (mean_spacing_m - min_spacing_m) / gamma_shape
    spacings_m = min_spacing_m + rng.gamma(gamma_shape, gamma_scale_m, int(length_m / min_spacing_m) + 1)
    positions_m = np.round(np.cumsum(spacings_m))
    return positions_m[positions_m < length_m - 60].tolist()
