"""The parameters and the memory of a rule-based driver, as kernels read them."""

from typing import Annotated

import numpy as np

from ecodrive.bus.sensing import SPAT_SIGNAL_COUNT
from ecodrive.sim.records import make_record_dtype

KRAUSS_MODEL, ADVISORY_MODEL, IDM_MODEL, COASTING_MODEL = range(4)


class DriverRecord:
    """The attributes of any driver class, within the bus's comfort limits. Those that its class lacks are 0."""

    model: int
    acceleration_mps2: float
    braking_mps2: float
    headway_s: float
    min_gap_m: float
    speed_factor: float

    # Krauss
    sigma: float

    # Advisory
    easing_mps2: float
    least_mps: float
    through_stops: int

    # Coasting
    time_kw: float
    advisory: int
    min_speed_mps: float
    approach_speed_mps: float
    red_braking_mps2: float
    green_margin_s: float
    early_dwell_sigmas: float
    late_dwell_sigmas: float


class CoastingPlan:
    """What the coasting driver decides once a second. All zeros means that it has not planned yet."""

    expiry_tick: float
    signal_index: float  # the next signal at the time of planning
    coasting_mps2: float  # the mean deceleration at zero motor force, up to the next stop
    max_onset_speed_mps: float  # the bus coasts down to this speed before it brakes for the next stop
    is_hurrying: int  # 1 if the bus would otherwise risk missing a green

    # The green in which the bus expects to cross each known signal.
    green_starts_s: Annotated[np.ndarray, np.float64, (SPAT_SIGNAL_COUNT,)]
    green_ends_s: Annotated[np.ndarray, np.float64, (SPAT_SIGNAL_COUNT,)]

    # The signal before the next stop that needs the slowest approach, and the speed that nearer greens require.
    approach_line_m: float
    approach_green_start_s: float
    min_approach_speed_mps: float


DRIVER_DTYPE = make_record_dtype(DriverRecord)
COASTING_PLAN_DTYPE = make_record_dtype(CoastingPlan)
