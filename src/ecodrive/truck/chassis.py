"""Longitudinal dynamics: from a change of speed to the electric power demand, and to the speed that is reachable."""

from typing import NamedTuple

from ecodrive.core.jit import kernel
from ecodrive.core.units import AIR_KG_PER_M3, GRAVITY_MPS2
from ecodrive.sim.interpolation import interpolate_1d, interpolate_2d
from ecodrive.sim.road_load import compute_road_load_n
from ecodrive.truck.powertrain.params import PowertrainParams

# From the DC bus to the wheels. Only the energy forecast uses it.
NOMINAL_DRIVETRAIN_EFFICIENCY = 0.9
_BISECTION_ITERATIONS = 36


class Traction(NamedTuple):
    """The electric demand and the friction braking power for a wheel force, and whether the motor can deliver it."""

    demand_w: float
    friction_w: float
    is_within_motor_limit: bool


def estimate_cruise_j_per_m(params: PowertrainParams, speed_mps: float) -> float:
    """Return the approximate electric energy per metre at a constant speed on a flat road."""
    rolling_n = params.mass_kg * GRAVITY_MPS2 * params.rolling_resistance
    aerodynamic_drag_n = AIR_KG_PER_M3 / 2 * params.drag_area_m2 * speed_mps**2
    return (rolling_n + aerodynamic_drag_n) / NOMINAL_DRIVETRAIN_EFFICIENCY + params.accessories_w / speed_mps


@kernel
def compute_wheel_force_n(
    params: PowertrainParams, speed_mps: float, next_speed_mps: float, grade: float, steps_per_s: int
) -> float:
    """Return the force that changes the speed to ``next_speed_mps`` in one step: ``m a`` plus the road load."""
    mean_speed_mps = (speed_mps + next_speed_mps) / 2
    road_load_n = compute_road_load_n(
        params.mass_kg, params.rolling_resistance, params.drag_area_m2, mean_speed_mps, grade
    )
    return params.mass_kg * (next_speed_mps - speed_mps) * steps_per_s + road_load_n


@kernel
def compute_traction(params: PowertrainParams, speed_mps: float, wheel_force_n: float, grade: float) -> Traction:
    """Convert a wheel force to electric power, through the gear that ``grade`` selects and the motor's loss map."""
    if speed_mps <= 0:
        return Traction(params.accessories_w, 0.0, True)
    normalized_speed = speed_mps / params.max_speed_mps
    if grade > params.low_gear_grade:
        low_gear_speed = normalized_speed * params.low_gear_factor
        if low_gear_speed <= 1 and _get_max_shaft_w(params, low_gear_speed) > _get_max_shaft_w(
            params, normalized_speed
        ):
            normalized_speed = low_gear_speed
    max_shaft_w = _get_max_shaft_w(params, normalized_speed)
    wheel_w = wheel_force_n * speed_mps
    if wheel_w >= 0:
        shaft_w = wheel_w / params.gear_efficiency
        friction_w = 0.0
    else:
        regen_w = max(wheel_w, -params.max_regen_w) * params.gear_efficiency
        shaft_w = max(regen_w, -max_shaft_w, -params.max_charge_w)
        friction_w = shaft_w / params.gear_efficiency - wheel_w
    loss_w = interpolate_2d(params.motor_loss_w, normalized_speed, abs(shaft_w) / max_shaft_w)
    demand_w = shaft_w + loss_w + params.accessories_w
    return Traction(demand_w, friction_w, shaft_w <= max_shaft_w)


@kernel
def _get_max_shaft_w(params: PowertrainParams, normalized_speed: float) -> float:
    motor_rad_per_s = normalized_speed * params.max_speed_mps * params.motor_rad_per_m
    return interpolate_1d(params.max_motor_torque_nm, normalized_speed) * motor_rad_per_s


@kernel
def find_reachable_speed_mps(
    params: PowertrainParams,
    speed_mps: float,
    target_speed_mps: float,
    grade: float,
    max_supply_w: float,
    steps_per_s: int,
) -> float:
    """Return the highest speed up to ``target_speed_mps`` that the motor and the supply reach in one step."""
    reachable_mps = 0.0
    unreachable_mps = min(target_speed_mps, params.max_speed_mps)
    # The first candidate is the target itself, and the others bisect the range below it.
    next_speed_mps = unreachable_mps
    for _ in range(_BISECTION_ITERATIONS):
        wheel_force_n = compute_wheel_force_n(params, speed_mps, next_speed_mps, grade, steps_per_s)
        traction = compute_traction(params, (speed_mps + next_speed_mps) / 2, wheel_force_n, grade)
        if traction.is_within_motor_limit and traction.demand_w <= max_supply_w:
            reachable_mps = next_speed_mps
        else:
            unreachable_mps = next_speed_mps
        if reachable_mps == unreachable_mps:
            break
        next_speed_mps = (reachable_mps + unreachable_mps) / 2
    return reachable_mps
