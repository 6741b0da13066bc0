"""The forward simulator's driver model: feedforward and proportional speed control through a lagging pedal."""

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.sim.records import make_record_dtype
from ecodrive.truck.chassis import find_reachable_speed_mps
from ecodrive.truck.motion import Motion, ScheduleSample, build_motion, get_rated_supply_w, get_scheduled_speed_mps
from ecodrive.truck.powertrain.params import PowertrainParams
from ecodrive.truck.state import TruckState

# Where the schedule stands still, the driver holds the truck once it is no faster than this.
HOLD_SPEED_MPS = 0.05
# On a route, the schedule waits for a truck that is this far behind it.
MAX_LAG_M = 2.0
# It never waits entirely, or a truck at rest could keep it at a speed of zero.
MIN_PROGRESS_RATE = 0.01


class DriverParams:
    """The settings of `Forward` that concern the driver. ``pedal_gain`` is the gain per substep of the pedal's lag."""

    steps_per_s: int
    correction_s: float
    pedal_lag_s: float
    pedal_gain: float


class DriverState:
    """The pedal's acceleration, the truck's distance behind the schedule, and the schedule's rows per second."""

    pedal_mps2: float
    lag_m: float
    progress_rate: float


DRIVER_PARAMS_DTYPE = make_record_dtype(DriverParams)
DRIVER_STATE_DTYPE = make_record_dtype(DriverState)


@kernel
def compute_pedal_mps2(settings: DriverParams, schedule: np.ndarray, state: TruckState, driver: DriverState) -> float:
    """Return the next value of ``lag(a_schedule(t + pedal_lag_s) + (v_schedule - v) / correction_s)``."""
    preview_row = state.row + settings.pedal_lag_s
    preview_mps = get_scheduled_speed_mps(schedule, min(preview_row, state.last_row))
    next_preview_mps = get_scheduled_speed_mps(schedule, min(preview_row + 1 / settings.steps_per_s, state.last_row))
    feedforward_mps2 = (next_preview_mps - preview_mps) * settings.steps_per_s
    # A truck that is slower than the schedule needs less braking.
    feedforward_mps2 = max(feedforward_mps2, feedforward_mps2 * driver.progress_rate)
    feedback_mps2 = (get_scheduled_speed_mps(schedule, state.row) - state.speed_mps) / settings.correction_s
    return driver.pedal_mps2 + settings.pedal_gain * (feedforward_mps2 + feedback_mps2 - driver.pedal_mps2)


@kernel
def compute_substep_motion(
    params: PowertrainParams,
    settings: DriverParams,
    schedule: np.ndarray,
    state: TruckState,
    pedal_mps2: float,
    max_supply_w: float,
) -> Motion:
    """Drive for one substep at the pedal's acceleration, with at most ``max_supply_w`` of electric power."""
    sample: ScheduleSample = schedule[int(state.row)]
    speed_mps = state.speed_mps
    is_held = get_scheduled_speed_mps(schedule, state.row) <= 0 and speed_mps <= HOLD_SPEED_MPS
    target_speed_mps = 0.0 if is_held or not sample.key_on else max(speed_mps + pedal_mps2 / settings.steps_per_s, 0.0)
    max_supply_w = min(max_supply_w, get_rated_supply_w(params, state.engine_allowed))
    steps_per_s = settings.steps_per_s
    next_speed_mps = find_reachable_speed_mps(
        params, speed_mps, target_speed_mps, sample.grade, max_supply_w, steps_per_s
    )
    next_row = state.row + 1 / steps_per_s
    return build_motion(
        params,
        sample,
        speed_mps,
        next_speed_mps,
        target_speed_mps,
        next_row,
        sample.grade,
        state.engine_allowed,
        steps_per_s,
    )


@kernel
def advance_driver(
    settings: DriverParams,
    schedule: np.ndarray,
    state: TruckState,
    driver: DriverState,
    pedal_mps2: float,
    next_speed_mps: float,
) -> None:
    """Complete a substep that ends at ``next_speed_mps``: move the truck, and advance the schedule."""
    substep_s = 1 / settings.steps_per_s
    driven_m = (state.speed_mps + next_speed_mps) / 2 * substep_s
    scheduled_m = get_scheduled_speed_mps(schedule, min(state.row + substep_s / 2, state.last_row)) * substep_s
    excess_lag_m = driver.lag_m + scheduled_m - driven_m - MAX_LAG_M
    driver.progress_rate = 1.0
    if schedule[int(state.row)].is_route and excess_lag_m > 0 and scheduled_m > 0:
        driver.progress_rate = max(1 - excess_lag_m / scheduled_m, MIN_PROGRESS_RATE)
    driver.lag_m = min(excess_lag_m, 0.0) + MAX_LAG_M
    driver.pedal_mps2 = pedal_mps2
    if next_speed_mps > 0:
        # Anti-windup: at a power limit, the pedal stays at the acceleration that was reached.
        driver.pedal_mps2 = min(pedal_mps2, (next_speed_mps - state.speed_mps) / substep_s)

    next_row = min(state.row + driver.progress_rate * substep_s, state.last_row)
    # Rounding errors must not keep the substeps of a second from summing to one row.
    state.row = np.rint(next_row) if abs(next_row - np.rint(next_row)) < 1e-6 else next_row
    state.speed_mps = next_speed_mps
    state.distance_m += driven_m
