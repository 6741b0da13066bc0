"""The phases of fixed-time signals, as they are and as signal phase and timing (SPaT) messages announce them."""

import numpy as np

from ecodrive.bus.physics.constants import TICK_S
from ecodrive.bus.physics.records import SignalRecord
from ecodrive.core.jit import kernel

GREEN = 0
YELLOW = 1
RED = 2

MAX_USABLE_YELLOW_S = 1.5


@kernel(inline="always")
def get_cycle_time(signal: SignalRecord, tick: float) -> int:
    """Return the number of ticks since the latest start of green."""
    return (int(tick) - signal.offset_ticks) % signal.cycle_ticks


@kernel(inline="always")
def get_signal_phase(signal: SignalRecord, tick: float) -> int:
    """Return GREEN, YELLOW or RED."""
    cycle_time = get_cycle_time(signal, tick)
    if cycle_time < signal.green_ticks:
        return GREEN
    return YELLOW if cycle_time < signal.red_start_ticks else RED


@kernel(inline="always")
def get_announced_phase(signal: SignalRecord, tick: float) -> int:
    """Return the phase that SPaT messages predict for ``tick``."""
    return get_signal_phase(signal, tick - signal.timing_error_ticks)


@kernel(inline="always")
def compute_announced_switch_s(signal: SignalRecord, tick: float, switch_ticks: int) -> float:
    """Return the announced time from ``tick`` to the switch that comes ``switch_ticks`` into the current cycle."""
    return (switch_ticks - get_cycle_time(signal, tick) + signal.timing_error_ticks) * TICK_S


@kernel(inline="always")
def get_green_window_s(signal: SignalRecord, time_s: float) -> tuple[float, float]:
    """Return the start and the end of the announced effective green that contains ``time_s``, or else of the next one.

    The effective green includes the first half of the yellow, up to MAX_USABLE_YELLOW_S.
    """
    cycle_s = signal.cycle_ticks * TICK_S
    offset_s = (signal.offset_ticks + signal.timing_error_ticks) * TICK_S
    yellow_s = (signal.red_start_ticks - signal.green_ticks) * TICK_S
    effective_green_s = signal.green_ticks * TICK_S + min(MAX_USABLE_YELLOW_S, yellow_s / 2)
    start_s = offset_s + cycle_s * (np.floor((time_s - offset_s - effective_green_s) / cycle_s) + 1)
    return start_s, start_s + effective_green_s
