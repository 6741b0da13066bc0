"""The parameters of the truck, its battery and the forward simulator."""

from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from ecodrive.core.validation import check_float, check_int, check_non_negative, check_positive, check_range
from ecodrive.truck.components import ElectricMachine, Engine

# The LG M50 cell at 25 °C, from empty to full in steps of 5%, as measured by W. D. Widanage.
LG_M50_OCV_V = (
    *(2.872, 3.200, 3.324, 3.408, 3.465, 3.520, 3.569, 3.604, 3.631, 3.659, 3.693),
    *(3.743, 3.806, 3.864, 3.907, 3.950, 4.001, 4.053, 4.085, 4.108, 4.175),
)


@dataclass(frozen=True)
class Battery:
    """A pack of identical cells, each modelled as an open-circuit voltage (OCV) behind a resistance.

    Attributes:
        cells_in_series: The number of cells in a string.
        cells_in_parallel: The number of strings, which may be fractional.
        cell_capacity_ah: The capacity of one cell.
        cell_rated_v: The nominal voltage of one cell, which defines the rated energy.
        cell_resistance_ohm: The internal resistance of one cell.
        cell_ocv_v: One cell's OCV at evenly spaced SOCs from 0 to 1.
        max_discharge_c: The discharge power limit, as a multiple of the rated energy per hour.
        max_charge_c: The charge power limit, in the same unit.
        min_soc: The lower SOC limit, which the battery guard enforces.
        max_soc: The upper SOC limit.
        life_cycles: The number of full cycles at a low current until the end of life.
        wear_per_c: The relative increase of the wear per ampere-hour for each unit of C-rate.
    """

    cells_in_series: int = 160
    cells_in_parallel: float = 115
    cell_capacity_ah: float = 4.85
    cell_rated_v: float = 3.63
    cell_resistance_ohm: float = 0.034
    cell_ocv_v: tuple[float, ...] = field(default=LG_M50_OCV_V, repr=False)
    max_discharge_c: float = 2.0
    max_charge_c: float = 1.0
    min_soc: float = 0.05
    max_soc: float = 0.95
    life_cycles: float = 2_000
    wear_per_c: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "cell_ocv_v", tuple(float(voltage_v) for voltage_v in self.cell_ocv_v))
        check_int("cells_in_series", self.cells_in_series)
        check_positive(self, "cells_in_parallel", "cell_capacity_ah", "cell_rated_v", "cell_resistance_ohm")
        check_positive(self, "max_discharge_c", "max_charge_c", "life_cycles")
        check_non_negative(self, "wear_per_c")
        check_range(self, 0, 0.99, "min_soc")
        check_range(self, self.min_soc + 0.01, 1, "max_soc")
        if len(self.cell_ocv_v) < 2 or self.cell_ocv_v[0] > self.cell_ocv_v[-1]:
            raise ValueError(
                f"cell_ocv_v must hold at least 2 voltages of one cell in V, from empty to full, got {self.cell_ocv_v}"
            )
        if not all(0 < voltage_v < 10 for voltage_v in self.cell_ocv_v):
            raise ValueError(f"Each value of cell_ocv_v must be between 0 and 10 V, got {self.cell_ocv_v}")
        max_discharge_w = self.max_discharge_c * self.cell_capacity_ah * self.cell_rated_v
        peak_power_w = min(self.cell_ocv_v) ** 2 / (4 * self.cell_resistance_ohm)
        if not max_discharge_w < peak_power_w:
            raise ValueError(
                f"max_discharge_c={self.max_discharge_c} needs {max_discharge_w:.1f} W per cell, but an empty cell "
                f"with cell_resistance_ohm={self.cell_resistance_ohm} delivers at most {peak_power_w:.1f} W"
            )

    @property
    def capacity_ah(self) -> float:
        """The capacity of the pack."""
        return self.cells_in_parallel * self.cell_capacity_ah

    @property
    def capacity_kwh(self) -> float:
        """The rated energy: nominal voltage times capacity."""
        return self.cells_in_series * self.cell_rated_v * self.capacity_ah / 1e3

    @property
    def resistance_ohm(self) -> float:
        """The internal resistance of the pack."""
        return self.cell_resistance_ohm * self.cells_in_series / self.cells_in_parallel

    def ocv_v(self, soc: ArrayLike) -> np.ndarray:
        """Return the open-circuit voltage of the pack at each ``soc``."""
        socs = np.linspace(0, 1, len(self.cell_ocv_v))
        return self.cells_in_series * np.interp(np.asarray(soc, float), socs, self.cell_ocv_v)

    def scaled(self, capacity_kwh: float) -> Battery:
        """Resize the pack by changing the number of parallel strings.

        Args:
            capacity_kwh: The new rated energy.

        Returns:
            A pack with the same cells and voltage.

        Raises:
            ValueError: If ``capacity_kwh`` is out of range.
        """
        check_float("capacity_kwh", capacity_kwh, 1e-3, 100_000)
        return replace(self, cells_in_parallel=self.cells_in_parallel * capacity_kwh / self.capacity_kwh)


@dataclass(frozen=True)
class Truck:
    """A series hybrid: an engine-generator set and a battery supply one traction motor.

    The default mass, dimensions and ratings are the vehicle specification (Table 1) of the truck paper.

    Attributes:
        mass_kg: The total mass.
        wheel_radius_m: The rolling radius.
        frontal_area_m2: The reference area of the aerodynamic drag.
        drag_coefficient: The aerodynamic drag coefficient.
        rolling_resistance: The rolling resistance coefficient.
        gear_ratio: Motor speed over wheel speed.
        gear_efficiency: The efficiency between motor and wheels, in both directions.
        max_regen_kw: The limit of regenerative braking power at the wheels. The friction brakes supply the rest.
        accessories_kw: The constant electric load of the auxiliaries.
        generator_ratio: Generator speed over engine speed.
        start_fuel_g: The fuel of one engine start.
        engine: The engine's torque limits and fuel map.
        generator: The generator's torque limits and loss map.
        motor: The traction motor's torque limits and loss map.
        battery: The pack.
        low_gear_factor: The ratio of a low gear, as a multiple of ``gear_ratio``. It engages only on grades that need
            over 90% of the motor's torque in the main gear. With 1, there is no low gear.
    """

    mass_kg: float = 36_287
    wheel_radius_m: float = 0.507
    frontal_area_m2: float = 8.48
    drag_coefficient: float = 0.6
    rolling_resistance: float = 0.0087
    gear_ratio: float = 5.7
    gear_efficiency: float = 0.96
    max_regen_kw: float = 155
    accessories_kw: float = 5
    generator_ratio: float = 1.0
    start_fuel_g: float = 10
    engine: Engine = field(default_factory=Engine.willans)
    generator: ElectricMachine = field(default_factory=partial(ElectricMachine.rated, 240, 1410, 2517))
    motor: ElectricMachine = field(default_factory=partial(ElectricMachine.rated, 400, 3500, 3900))
    battery: Battery = field(default_factory=Battery)
    low_gear_factor: float = 2.5

    def __post_init__(self) -> None:
        check_range(self, 500, 500_000, "mass_kg")
        check_range(self, 0.1, 3, "wheel_radius_m")
        check_range(self, 0.1, 1, "gear_efficiency")
        check_range(self, 0, 0.3, "rolling_resistance")
        check_range(self, 1, 20, "low_gear_factor")
        check_positive(self, "gear_ratio", "generator_ratio")
        check_non_negative(
            self, "frontal_area_m2", "drag_coefficient", "max_regen_kw", "accessories_kw", "start_fuel_g"
        )
        expected_types = {"engine": Engine, "generator": ElectricMachine, "motor": ElectricMachine, "battery": Battery}
        for name, expected_type in expected_types.items():
            if not isinstance(getattr(self, name), expected_type):
                raise TypeError(f"{name} must be of type {expected_type.__name__}, got {getattr(self, name)!r}")
        if self.motor.speeds_rpm[0] > 0 or self.motor.min_torque_nm.any():
            raise ValueError(
                "The map of motor must start at zero speed and zero torque, got "
                f"{self.motor.speeds_rpm[0]:g} rpm and a minimum torque of up to {self.motor.min_torque_nm.max():g} "
                "Nm. Maps are not extrapolated, so add points at 0 rpm and at 0 Nm to the file"
            )


@dataclass(frozen=True)
class Forward:
    """The settings of the forward simulator. The time constants are typical values, not measured ones.

    Attributes:
        steps_per_s: The number of integration substeps per second.
        correction_s: The time constant of the driver's proportional speed feedback.
        pedal_lag_s: The time constant of the first-order lag on the wheel force.
        speed_lag_s: The time constant of the engine's speed.
        torque_lag_s: The time constant of the engine's load.
        rc_share: The fraction of the pack's resistance that lies in the RC branch.
        rc_s: The time constant of the RC branch.
    """

    steps_per_s: int = 10
    correction_s: float = 1.0
    pedal_lag_s: float = 0.3
    speed_lag_s: float = 0.8
    torque_lag_s: float = 0.5
    rc_share: float = 0.25
    rc_s: float = 20.0

    def __post_init__(self) -> None:
        check_int("steps_per_s", self.steps_per_s, 2, 200)
        check_range(self, 1 / self.steps_per_s, 10, "correction_s")
        check_positive(self, "pedal_lag_s", "speed_lag_s", "torque_lag_s", "rc_s")
        check_range(self, 0, 0.9, "rc_share")


@cache
def get_default_truck() -> Truck:
    """Return one shared ``Truck()``, so that its tables are built once."""
    return Truck()
