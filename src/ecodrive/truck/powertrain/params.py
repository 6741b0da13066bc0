"""A `Truck`'s engine-generator set, battery and chassis, tabulated into the record that kernels read."""

from functools import lru_cache
from typing import Annotated, cast

import numpy as np
from numpy.typing import ArrayLike

from ecodrive.core.units import GRAVITY_MPS2, J_PER_KWH
from ecodrive.sim.records import make_record_dtype
from ecodrive.tables.units import RAD_PER_S_PER_RPM
from ecodrive.truck.components import MAP_LOAD_COUNT, MAP_SPEED_COUNT
from ecodrive.truck.config import Battery, Truck

ENERGY_POINT_COUNT = 257
OPERATING_LINE_POINT_COUNT = 1025
POWER_LEVEL_COUNT = 33
MOTOR_SPEED_POINT_COUNT = 201
# The low gear may engage where gravity and rolling resistance need this fraction of the main gear's maximum force.
LOW_GEAR_TORQUE_FRACTION = 0.9
_OCV_INTEGRATION_POINT_COUNT = 2001


class GeneratorSetParams:
    """The engine and the generator together."""

    idle_rpm: float
    max_rpm: float
    start_fuel_g: float
    max_generator_w: float
    # The electric power with the lowest specific fuel consumption, and that consumption per electric joule.
    min_bsfc_power_w: float
    min_bsfc_g_per_j: float
    # Maps over normalized engine speed (rows) and load (columns).
    torque_map_nm: Annotated[np.ndarray, np.float64, (MAP_SPEED_COUNT, MAP_LOAD_COUNT)]
    fuel_map_g_per_s: Annotated[np.ndarray, np.float64, (MAP_SPEED_COUNT, MAP_LOAD_COUNT)]
    generator_map_w: Annotated[np.ndarray, np.float64, (MAP_SPEED_COUNT, MAP_LOAD_COUNT)]
    # The map row with the lowest fuel rate, for evenly spaced electric powers from 0 to max_generator_w.
    optimal_operating_line: Annotated[np.ndarray, np.int64, (OPERATING_LINE_POINT_COUNT,)]
    # The points on that line among which ECMS chooses. One of them is min_bsfc_power_w.
    power_levels_w: Annotated[np.ndarray, np.float64, (POWER_LEVEL_COUNT,)]
    level_fuel_g_per_s: Annotated[np.ndarray, np.float64, (POWER_LEVEL_COUNT,)]


class BatteryParams:
    """The pack, whose state is its stored chemical energy."""

    # The stored energy at a SOC of 1, of min_soc and of max_soc.
    full_energy_j: float
    min_energy_j: float
    max_energy_j: float
    resistance_ohm: float
    max_discharge_w: float
    max_charge_w: float
    capacity_ah: float
    life_cycles: float
    wear_per_c: float
    # Tables over evenly spaced stored energies from 0 to full_energy_j.
    soc_table: Annotated[np.ndarray, np.float64, (ENERGY_POINT_COUNT,)]
    ocv_table_v: Annotated[np.ndarray, np.float64, (ENERGY_POINT_COUNT,)]


class ChassisParams:
    """The road load, the gear and the traction motor."""

    mass_kg: float
    rolling_resistance: float
    drag_area_m2: float
    motor_rad_per_m: float
    low_gear_factor: float
    # The low gear may engage above this grade.
    low_gear_grade: float
    gear_efficiency: float
    max_speed_mps: float
    max_regen_w: float
    accessories_w: float
    # Tables over normalized motor speed, and over normalized speed and load.
    max_motor_torque_nm: Annotated[np.ndarray, np.float64, (MOTOR_SPEED_POINT_COUNT,)]
    motor_loss_w: Annotated[np.ndarray, np.float64, (MOTOR_SPEED_POINT_COUNT, MAP_LOAD_COUNT)]


class PowertrainParams(GeneratorSetParams, BatteryParams, ChassisParams):
    """All constants of the truck."""


POWERTRAIN_DTYPE = make_record_dtype(PowertrainParams)


@lru_cache(maxsize=16)
def build_powertrain(truck: Truck) -> np.ndarray:
    """Return an array of one `PowertrainParams` record, the form in which Python passes it to kernels.

    Raises:
        ValueError: If the engine cannot drive the generator.
    """
    powertrain = np.zeros(1, POWERTRAIN_DTYPE)
    params = get_params(powertrain)
    _tabulate_generator_set(truck, params)
    _tabulate_optimal_operating_line(params)
    _tabulate_battery(truck.battery, params)
    _tabulate_chassis(truck, params)
    return powertrain


def get_params(powertrain: np.ndarray) -> PowertrainParams:
    """Return a view of the record in ``powertrain``, with its fields as attributes."""
    return cast(PowertrainParams, powertrain.view(np.recarray)[0])


def convert_soc_to_energy_j(params: BatteryParams, soc: ArrayLike) -> np.ndarray:
    """Return the stored energy at each ``soc``."""
    energies_j = np.linspace(0, params.full_energy_j, ENERGY_POINT_COUNT)
    return np.interp(np.asarray(soc, float), params.soc_table, energies_j)


def _tabulate_generator_set(truck: Truck, params: GeneratorSetParams) -> None:
    """Fill the maps over the speeds and torques that both the engine and the generator can reach."""
    engine = truck.engine
    generator = truck.generator
    ratio = truck.generator_ratio
    min_rpm = max(engine.speeds_rpm[0], generator.speeds_rpm[0] / ratio)
    max_rpm = min(engine.speeds_rpm[-1], generator.speeds_rpm[-1] / ratio)
    engine_rpm = np.linspace(min_rpm, max_rpm, MAP_SPEED_COUNT)
    generator_rpm = np.clip(engine_rpm * ratio, generator.speeds_rpm[0], generator.speeds_rpm[-1])

    min_engine_nm, max_engine_nm = engine.torque_limits_nm(engine_rpm)
    min_generator_nm, max_generator_nm = generator.torque_limits_nm(generator_rpm)
    min_torque_nm = np.maximum(min_engine_nm, min_generator_nm * ratio)
    max_torque_nm = np.minimum(max_engine_nm, max_generator_nm * ratio)
    if not (0 < min_rpm < max_rpm and (min_torque_nm < max_torque_nm).all()):
        raise ValueError(f"{engine} and {generator} share no range of speed and torque at generator_ratio={ratio}")

    torque_nm = np.linspace(min_torque_nm, max_torque_nm, MAP_LOAD_COUNT, axis=1)
    shaft_w = engine_rpm[:, None] * RAD_PER_S_PER_RPM * torque_nm
    generator_w = np.maximum(shaft_w - generator.at(generator_rpm[:, None], torque_nm / ratio), 0)
    if not generator_w.max() > 0:
        raise ValueError(f"The losses of {generator} exceed the power of {engine} at every operating point")

    params.idle_rpm = min_rpm
    params.max_rpm = max_rpm
    params.start_fuel_g = truck.start_fuel_g
    params.max_generator_w = generator_w.max()
    params.torque_map_nm = torque_nm
    params.fuel_map_g_per_s = engine.at(engine_rpm[:, None], torque_nm)
    # Power never falls with load, so each row can be inverted.
    params.generator_map_w = np.maximum.accumulate(generator_w, axis=1)


def _tabulate_optimal_operating_line(params: GeneratorSetParams) -> None:
    """Find the engine speed with the lowest fuel rate for each electric power."""
    powers_w = np.linspace(0, params.max_generator_w, OPERATING_LINE_POINT_COUNT)
    fuel_by_speed_g_per_s = np.array(
        [
            np.interp(powers_w, generator_w, fuel_g_per_s, right=np.inf)
            for generator_w, fuel_g_per_s in zip(params.generator_map_w, params.fuel_map_g_per_s, strict=True)
        ]
    )
    line_fuel_g_per_s = fuel_by_speed_g_per_s.min(0)
    min_bsfc_index = np.argmax(powers_w / line_fuel_g_per_s)
    level_indices = np.linspace(0, OPERATING_LINE_POINT_COUNT - 1, POWER_LEVEL_COUNT).astype(int)
    nearest_level = np.clip(np.abs(level_indices - min_bsfc_index).argmin(), 1, POWER_LEVEL_COUNT - 2)
    level_indices[nearest_level] = min_bsfc_index

    params.min_bsfc_power_w = powers_w[min_bsfc_index]
    params.min_bsfc_g_per_j = line_fuel_g_per_s[min_bsfc_index] / powers_w[min_bsfc_index]
    params.optimal_operating_line = fuel_by_speed_g_per_s.argmin(0)
    params.power_levels_w = powers_w[level_indices]
    params.level_fuel_g_per_s = line_fuel_g_per_s[level_indices]


def _tabulate_battery(battery: Battery, params: BatteryParams) -> None:
    """Invert ``E(soc) = capacity * integral of OCV over SOC`` onto an even grid of energies."""
    socs = np.linspace(0, 1, _OCV_INTEGRATION_POINT_COUNT)
    ocv_v = battery.ocv_v(socs)
    ocv_integral_v = np.concatenate([[0], np.cumsum((ocv_v[1:] + ocv_v[:-1]) / 2 * np.diff(socs))])
    energy_by_soc_j = ocv_integral_v * battery.capacity_ah * 3600
    energies_j = np.linspace(0, energy_by_soc_j[-1], ENERGY_POINT_COUNT)
    soc_table = np.interp(energies_j, energy_by_soc_j, socs)
    one_c_power_w = battery.capacity_kwh * J_PER_KWH / 3600

    params.full_energy_j = energy_by_soc_j[-1]
    params.min_energy_j = np.interp(battery.min_soc, soc_table, energies_j)
    params.max_energy_j = np.interp(battery.max_soc, soc_table, energies_j)
    params.resistance_ohm = battery.resistance_ohm
    params.max_discharge_w = battery.max_discharge_c * one_c_power_w
    params.max_charge_w = battery.max_charge_c * one_c_power_w
    params.capacity_ah = battery.capacity_ah
    params.life_cycles = battery.life_cycles
    params.wear_per_c = battery.wear_per_c
    params.soc_table = soc_table
    params.ocv_table_v = battery.ocv_v(soc_table)


def _tabulate_chassis(truck: Truck, params: ChassisParams) -> None:
    """Copy the constants of the road load, and sample the motor's maps on an even grid."""
    motor_rpm = np.linspace(0, truck.motor.speeds_rpm[-1], MOTOR_SPEED_POINT_COUNT)
    _, max_torque_nm = truck.motor.torque_limits_nm(motor_rpm)
    params.mass_kg = truck.mass_kg
    params.rolling_resistance = truck.rolling_resistance
    params.drag_area_m2 = truck.drag_coefficient * truck.frontal_area_m2
    params.motor_rad_per_m = truck.gear_ratio / truck.wheel_radius_m
    max_force_n = max_torque_nm.max() * params.motor_rad_per_m * truck.gear_efficiency
    max_sine = LOW_GEAR_TORQUE_FRACTION * max_force_n / (truck.mass_kg * GRAVITY_MPS2) - truck.rolling_resistance
    params.low_gear_factor = truck.low_gear_factor
    # The sine is a slight underestimate of the grade.
    params.low_gear_grade = max(max_sine, 0)
    params.gear_efficiency = truck.gear_efficiency
    params.max_speed_mps = motor_rpm[-1] * RAD_PER_S_PER_RPM / params.motor_rad_per_m
    params.max_regen_w = truck.max_regen_kw * 1e3
    params.accessories_w = truck.accessories_kw * 1e3
    params.max_motor_torque_nm = max_torque_nm
    params.motor_loss_w = truck.motor.at(motor_rpm[:, None], np.linspace(0, max_torque_nm, MAP_LOAD_COUNT, axis=1))
