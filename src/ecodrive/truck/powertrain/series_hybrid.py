"""The engine-generator set: its operating points, the actions that request them, and the battery guard."""

from typing import NamedTuple

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.sim.interpolation import interpolate_2d
from ecodrive.truck.powertrain.battery import BatteryLimits
from ecodrive.truck.powertrain.params import GeneratorSetParams

# Speed actions from here to 0 mean idle. Without that band, exploration near idle would keep stopping the engine.
ENGINE_OFF_THRESHOLD = -0.4
# Stands for "engine off" in an array of generator powers, in which 0 means idle.
ENGINE_OFF_POWER_W = -1.0


class OperatingPoint(NamedTuple):
    """Whether the engine runs, and its speed and load, each normalized to [0, 1]."""

    is_running: bool
    speed: float
    load: float


@kernel(inline="always")
def decode_action(speed_action: float, torque_action: float) -> OperatingPoint:
    """Return the set point that an action requests."""
    speed = min(max(speed_action, 0.0), 1.0)
    load = min(max((torque_action + 1) / 2, 0.0), 1.0)
    return OperatingPoint(speed_action > ENGINE_OFF_THRESHOLD, speed, load)


@kernel
def encode_actions(powertrain: np.ndarray, generator_powers_w: np.ndarray) -> np.ndarray:
    """Return the action on the optimal operating line for each power. A negative power turns the engine off."""
    actions = np.full((len(generator_powers_w), 2), -1.0)
    for index, generator_w in enumerate(generator_powers_w):
        if generator_w >= 0:
            point = get_optimal_operating_point(powertrain[0], generator_w)
            actions[index, 0] = point.speed
            actions[index, 1] = 2 * point.load - 1
    return actions


@kernel(inline="always")
def compute_generator_power_w(params: GeneratorSetParams, point: OperatingPoint) -> float:
    """Return the electric power at an operating point."""
    return interpolate_2d(params.generator_map_w, point.speed, point.load) if point.is_running else 0.0


@kernel(inline="always")
def compute_fuel_rate_g_per_s(params: GeneratorSetParams, point: OperatingPoint) -> float:
    """Return the fuel rate at an operating point."""
    return point.is_running * interpolate_2d(params.fuel_map_g_per_s, point.speed, point.load)


@kernel
def get_optimal_operating_point(params: GeneratorSetParams, generator_w: float) -> OperatingPoint:
    """Return the point that delivers ``generator_w`` at the lowest fuel rate."""
    last_line_index = len(params.optimal_operating_line) - 1
    line_index = int(np.ceil(generator_w / params.max_generator_w * last_line_index - 1e-6))
    speed_index = params.optimal_operating_line[min(max(line_index, 0), last_line_index)]

    powers_w = params.generator_map_w[speed_index]
    last_load_index = len(powers_w) - 1
    load_index = 0
    while load_index < last_load_index - 1 and powers_w[load_index + 1] < generator_w:
        load_index += 1
    fraction = (generator_w - powers_w[load_index]) / max(powers_w[load_index + 1] - powers_w[load_index], 1e-9)

    speed = speed_index / (len(params.generator_map_w) - 1)
    load = (load_index + min(max(fraction, 0.0), 1.0)) / last_load_index
    return OperatingPoint(True, speed, load)


@kernel(inline="always")
def compute_optimal_fuel_rate_g_per_s(params: GeneratorSetParams, generator_w: float) -> float:
    """Return the fuel rate on the optimal operating line."""
    point = get_optimal_operating_point(params, generator_w)
    return interpolate_2d(params.fuel_map_g_per_s, point.speed, point.load)


@kernel(inline="always")
def clamp_generator_power_w(
    params: GeneratorSetParams, limits: BatteryLimits, demand_w: float, requested_w: float
) -> float:
    """The battery guard: return the generator power nearest to ``requested_w`` that keeps the battery in ``limits``."""
    throttled_w = min(requested_w, demand_w - limits.min_w)
    return min(max(throttled_w, demand_w - limits.max_w, 0.0), params.max_generator_w)
