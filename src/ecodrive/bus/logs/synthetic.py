"""Synthetic logs, for trying the library without data."""

import numpy as np
import pandas as pd

from ecodrive.bus import built_in_corridors
from ecodrive.bus.baselines.drivers import IDM, Advisory, Krauss
from ecodrive.bus.channels import METRES_PER_DEGREE
from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.evaluation.results import trace
from ecodrive.bus.evaluation.violations import MAX_STOP_SHORTFALL_M
from ecodrive.bus.physics.constants import TICKS_PER_S
from ecodrive.bus.readers.logs import read_logs
from ecodrive.core.validation import check_int

DRIVER_TYPES = (Krauss, IDM, Advisory)
POWER_NOISE_STD_KW = 2
POSITION_NOISE_STD_M = 2


def synthetic_logs(
    missions: int = 12, seed: int = 0, corridor: Corridor | None = None, bus: Bus | None = None
) -> pd.DataFrame:
    """Simulate rule-based drivers with random parameters, and log them at 1 Hz with sensor noise.

    Args:
        missions: The number of logs, of one trip each.
        seed: Decides the drivers, the runs and the noise.
        corridor: The route, which is laid eastward along the equator. The default is ``corridor("full")``.
        bus: The vehicle. The drivers keep within its comfort limits.

    Returns:
        A table like that of `read_logs`. The logs are named ``synthetic 0``, ``synthetic 1`` and so on.
    """
    check_int("missions", missions, 1, 10_000)
    corridor = corridor or built_in_corridors.corridor("full")
    rng = np.random.default_rng(seed)
    tables = []
    for mission_index in range(missions):
        driver = DRIVER_TYPES[mission_index % len(DRIVER_TYPES)](
            acceleration_mps2=rng.uniform(0.6, 1.8),
            braking_mps2=rng.uniform(0.6, 2.2),
            speed_factor=rng.uniform(0.7, 1),
        )
        ticks = trace(driver, mission_index, seed=seed, corridor=corridor, bus=bus)
        tables.append(_sample_log(f"synthetic {mission_index}", ticks, corridor, rng))
    return read_logs(pd.concat(tables))


def _sample_log(name: str, ticks: pd.DataFrame, corridor: Corridor, rng: np.random.Generator) -> pd.DataFrame:
    tick_power_kw = ticks.energy_kwh.diff() * 3600 * TICKS_PER_S
    mean_power_kw = tick_power_kw.rolling(TICKS_PER_S, min_periods=1, center=True).mean()
    rows = ticks.assign(power_kw=mean_power_kw)[::TICKS_PER_S]
    stop_distances_m = np.abs(rows.position_m.to_numpy()[:, None] - [*corridor.stops_m, np.inf]).min(axis=1)
    return rows[["time_s", "speed_mps", "passengers"]].assign(
        log=name,
        power_kw=rows.power_kw + rng.normal(0, POWER_NOISE_STD_KW, len(rows)),
        grade=corridor.grade_at(rows.position_m.to_numpy()),
        latitude=rng.normal(0, POSITION_NOISE_STD_M, len(rows)) / METRES_PER_DEGREE,
        longitude=(rows.position_m + rng.normal(0, POSITION_NOISE_STD_M, len(rows))) / METRES_PER_DEGREE,
        door_open=(stop_distances_m < MAX_STOP_SHORTFALL_M) & (rows.speed_mps == 0),
        temperature_c=corridor.temperature_c,
    )
