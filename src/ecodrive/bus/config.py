"""The parameters of the electric bus."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ecodrive.bus.physics.constants import MAX_ACCELERATION_MPS2, MAX_BRAKING_MPS2
from ecodrive.bus.physics.energy import BusParams
from ecodrive.core.validation import check_non_negative, check_range

if TYPE_CHECKING:
    import pandas as pd

HEATING_THRESHOLD_C = 15.0
COOLING_THRESHOLD_C = 20.0
MIN_COMFORT_LIMIT_MPS2 = 0.3


@dataclass(frozen=True)
class Bus:
    """A battery-electric bus. The defaults describe a 12 m city bus.

    Attributes:
        mass_kg: The mass without passengers.
        passenger_kg: The mass of one passenger.
        length_m: The length of the bus.
        frontal_area_m2: The frontal area ``A``.
        drag_coefficient: The aerodynamic drag coefficient ``Cd``.
        rolling_resistance: The rolling resistance coefficient ``Crr``.
        drive_efficiency: The efficiency from the battery to the wheels.
        regen_efficiency: The efficiency from the wheels to the battery.
        copper_loss_w_per_kn2: The coefficient of a loss that is quadratic in the motor's force.
        max_power_kw: The traction power limit at the wheels.
        max_regen_kw: The regeneration limit at the wheels. Friction brakes dissipate the rest.
        auxiliary_kw: The mean auxiliary load between 15 and 20 °C.
        auxiliary_spread_kw: Each run draws its auxiliary load uniformly within this distance of the mean.
        heating_kw_per_k: The additional load per kelvin below 15 °C.
        cooling_kw_per_k: The additional load per kelvin above 20 °C.
        held_out_error_pct: Set by `calibrate`: the cross-validated mean absolute error of the energy per log.
        max_acceleration_mps2: The comfort limit on acceleration, for every controller.
        service_braking_mps2: The comfort limit on braking. Only the safety layer exceeds it, up to 3 m/s², for a late
            yellow or a car.
    """

    mass_kg: float = 14_000
    passenger_kg: float = 70
    length_m: float = 12
    frontal_area_m2: float = 8
    drag_coefficient: float = 0.6
    rolling_resistance: float = 0.008
    drive_efficiency: float = 0.9
    regen_efficiency: float = 0.7
    copper_loss_w_per_kn2: float = 0
    max_power_kw: float = 240
    max_regen_kw: float = 150
    auxiliary_kw: float = 7.5
    auxiliary_spread_kw: float = 2.5
    heating_kw_per_k: float = 0
    cooling_kw_per_k: float = 0
    held_out_error_pct: float | None = None
    max_acceleration_mps2: float = 1.2
    service_braking_mps2: float = 1.3

    def __post_init__(self) -> None:
        check_range(self, 500, 100_000, "mass_kg")
        check_range(self, 2, 40, "length_m")
        check_range(self, 0.1, 1, "drive_efficiency")
        check_range(self, 0, 1, "regen_efficiency")
        check_range(self, 0, 0.1, "rolling_resistance")
        check_range(self, 10, 10_000, "max_power_kw")
        check_range(self, MIN_COMFORT_LIMIT_MPS2, MAX_ACCELERATION_MPS2, "max_acceleration_mps2")
        check_range(self, MIN_COMFORT_LIMIT_MPS2, MAX_BRAKING_MPS2, "service_braking_mps2")
        check_non_negative(self, "passenger_kg", "frontal_area_m2", "drag_coefficient", "copper_loss_w_per_kn2")
        check_non_negative(self, "max_regen_kw", "auxiliary_kw", "auxiliary_spread_kw")
        check_non_negative(self, "heating_kw_per_k", "cooling_kw_per_k")

    @classmethod
    def paper(cls) -> Bus:
        """Return the bus paper's vehicle: ±3 m/s², and its Eq. 7 with inertia, a static load and 25% regeneration."""
        return cls(
            passenger_kg=0,
            drag_coefficient=0,
            rolling_resistance=0,
            drive_efficiency=1,
            regen_efficiency=0.25,
            max_regen_kw=10_000,
            max_acceleration_mps2=MAX_ACCELERATION_MPS2,
            service_braking_mps2=MAX_BRAKING_MPS2,
        )

    def auxiliary_kw_at(self, temperature_c: ArrayLike) -> np.ndarray:
        """Return ``auxiliary_kw + heating_kw_per_k * max(15 - T, 0) + cooling_kw_per_k * max(T - 20, 0)``.

        Args:
            temperature_c: The ambient temperature ``T``. NaN adds neither heating nor cooling.

        Returns:
            The mean auxiliary load in kW, in the shape of ``temperature_c``.
        """
        heating_k = np.fmax(np.subtract(HEATING_THRESHOLD_C, temperature_c), 0)
        cooling_k = np.fmax(np.subtract(temperature_c, COOLING_THRESHOLD_C), 0)
        return self.auxiliary_kw + self.heating_kw_per_k * heating_k + self.cooling_kw_per_k * cooling_k

    # The annotations are quoted, so that inspect.signature works although pandas is not imported.
    def power_kw(self, logs: "pd.DataFrame") -> "pd.Series":  # noqa: UP037
        """Predict the battery power of logged driving.

        Args:
            logs: A table from `read_logs`.

        Returns:
            The power in kW with auxiliaries, for each row of ``logs``.

        Raises:
            TypeError: If ``logs`` is not such a table.
        """
        from ecodrive.bus.power_model import predict_drive_power_kw  # defers pandas, which envs do not need

        drive_kw = predict_drive_power_kw(build_bus_params(self), logs)
        return drive_kw + self.auxiliary_kw_at(logs.temperature_c.to_numpy(float))


def compute_loaded_mass_kg[T: (float, np.ndarray)](bus: Bus, passengers: T) -> T:
    """Return the mass of ``bus`` with ``passengers`` on board."""
    return bus.mass_kg + bus.passenger_kg * passengers


def build_bus_params(bus: Bus) -> BusParams:
    """Return the parameters of ``bus`` as kernels read them."""
    return BusParams(
        empty_mass_kg=float(bus.mass_kg),
        passenger_kg=float(bus.passenger_kg),
        rolling_resistance=float(bus.rolling_resistance),
        drag_area_m2=float(bus.drag_coefficient * bus.frontal_area_m2),
        drive_efficiency=float(bus.drive_efficiency),
        regen_efficiency=float(bus.regen_efficiency),
        copper_loss_w_per_n2=float(bus.copper_loss_w_per_kn2 / 1e6),
        max_power_w=float(bus.max_power_kw * 1e3),
        max_regen_w=float(bus.max_regen_kw * 1e3),
        max_acceleration_mps2=float(bus.max_acceleration_mps2),
        service_braking_mps2=float(bus.service_braking_mps2),
    )
