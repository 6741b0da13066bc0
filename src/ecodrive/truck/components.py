"""Engines and electric machines, as maps over their operating range of speed and torque."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ecodrive.core.jit import kernel
from ecodrive.core.validation import check_float
from ecodrive.sim.interpolation import interpolate_2d
from ecodrive.tables.options import ReadOptions, Source
from ecodrive.tables.units import RAD_PER_S_PER_RPM

DIESEL_J_PER_G = 42_700.0  # the lower heating value
MAP_SPEED_COUNT = 41  # the number of evenly spaced speeds in a map
MAP_LOAD_COUNT = 21  # the number of evenly spaced torques at each speed


@kernel
def _interpolate_points(table: np.ndarray, row_coordinates: np.ndarray, column_coordinates: np.ndarray) -> np.ndarray:
    values = np.empty(len(row_coordinates))
    for index in range(len(values)):
        values[index] = interpolate_2d(table, row_coordinates[index], column_coordinates[index])
    return values


@dataclass(frozen=True, eq=False, repr=False)
class Machine:
    """A quantity tabulated over speed and load, where ``load = (torque - min) / (max - min)``.

    Attributes:
        speeds_rpm: The increasing speeds of the table's rows.
        min_torque_nm: The minimum torque at each speed.
        max_torque_nm: The maximum (full-load) torque at each speed.
        values: One row per speed, with evenly spaced loads from 0 to 1.
    """

    speeds_rpm: np.ndarray
    min_torque_nm: np.ndarray
    max_torque_nm: np.ndarray
    values: np.ndarray

    def __post_init__(self) -> None:
        for field in fields(Machine):
            array = np.array(getattr(self, field.name), float)
            expected_ndim = 2 if field.name == "values" else 1
            if array.ndim != expected_ndim or min(array.shape) < 2 or len(array) != len(self.speeds_rpm):
                raise ValueError(
                    f"{field.name} must be a {expected_ndim}-D array with one entry per speed and at least two "
                    f"along each axis, got shape {array.shape}"
                )
            invalid_values = array[~(np.isfinite(array) & (array >= 0))]
            if len(invalid_values):
                raise ValueError(f"{field.name} must be finite and non-negative, got {invalid_values[0]}")
            array.flags.writeable = False
            object.__setattr__(self, field.name, array)
        if not (np.diff(self.speeds_rpm) > 0).all():
            raise ValueError(f"speeds_rpm must increase strictly, got {self.speeds_rpm}")
        invalid_speeds_rpm = self.speeds_rpm[self.max_torque_nm <= self.min_torque_nm]
        if len(invalid_speeds_rpm):
            raise ValueError(f"max_torque_nm must exceed min_torque_nm, but does not at {invalid_speeds_rpm[0]:g} rpm")

    @classmethod
    def tabulate(
        cls,
        function: Callable[[np.ndarray, np.ndarray], np.ndarray],
        speeds_rpm: np.ndarray,
        min_torque_nm: np.ndarray,
        max_torque_nm: np.ndarray,
    ) -> Self:
        """Sample a function between the torque limits.

        Args:
            function: Maps arrays of speed in rpm and torque in Nm to the tabulated quantity.
            speeds_rpm: The increasing speeds to sample.
            min_torque_nm: The minimum torque at each speed.
            max_torque_nm: The maximum torque at each speed.

        Returns:
            The machine.
        """
        torques_nm = np.linspace(min_torque_nm, max_torque_nm, MAP_LOAD_COUNT, axis=1)
        values = function(np.broadcast_to(speeds_rpm[:, None], torques_nm.shape), torques_nm)
        return cls(speeds_rpm, min_torque_nm, max_torque_nm, values)

    @property
    def power_kw(self) -> float:
        """The peak shaft power."""
        return float((self.speeds_rpm * self.max_torque_nm).max() * RAD_PER_S_PER_RPM / 1e3)

    def scaled(self, power_kw: float) -> Self:
        """Scale the torque axis, keeping the speeds and efficiencies.

        Args:
            power_kw: The new peak shaft power.

        Returns:
            The scaled machine.

        Raises:
            ValueError: If ``power_kw`` is outside 1 to 10,000.
        """
        check_float("power_kw", power_kw, 1, 10_000)
        ratio = power_kw / self.power_kw
        return replace(
            self,
            min_torque_nm=self.min_torque_nm * ratio,
            max_torque_nm=self.max_torque_nm * ratio,
            values=self.values * ratio,
        )

    def torque_limits_nm(self, speed_rpm: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate the torque limits.

        Args:
            speed_rpm: The shaft speed.

        Returns:
            The minimum and the maximum torque, or NaN at speeds outside the map.
        """
        speeds_rpm = np.asarray(speed_rpm, float)
        min_torque_nm = np.interp(speeds_rpm, self.speeds_rpm, self.min_torque_nm, np.nan, np.nan)
        max_torque_nm = np.interp(speeds_rpm, self.speeds_rpm, self.max_torque_nm, np.nan, np.nan)
        return min_torque_nm, max_torque_nm

    def at(self, speed_rpm: ArrayLike, torque_nm: ArrayLike) -> np.ndarray:
        """Interpolate the table bilinearly in speed and load.

        Args:
            speed_rpm: The shaft speed.
            torque_nm: The shaft torque. It is broadcast against the speed.

        Returns:
            The tabulated quantity, or NaN outside the map, which is never extrapolated.
        """
        speeds_rpm, torques_nm = np.broadcast_arrays(np.asarray(speed_rpm, float), np.asarray(torque_nm, float))
        min_torque_nm, max_torque_nm = self.torque_limits_nm(speeds_rpm)
        loads = np.round((torques_nm - min_torque_nm) / (max_torque_nm - min_torque_nm), 9)
        speed_coordinates = np.interp(speeds_rpm, self.speeds_rpm, np.linspace(0, 1, len(self.speeds_rpm)))
        values = _interpolate_points(self.values.T.copy(), loads.flatten(), speed_coordinates.flatten())
        return np.where((loads >= 0) & (loads <= 1), values.reshape(loads.shape), np.nan)

    def __repr__(self) -> str:
        speed_range = f"{self.speeds_rpm[0]:.0f}-{self.speeds_rpm[-1]:.0f} rpm"
        return f"<{type(self).__name__}: {self.power_kw:.0f} kW, {self.max_torque_nm.max():.0f} Nm, {speed_range}>"


class Engine(Machine):
    """A diesel engine, whose table holds the fuel flow in g/s."""

    @classmethod
    def willans(cls) -> Engine:
        """Build a 270 kW engine, the rating in the truck paper, from a Willans line shaped like heavy diesels.

        ``fuel = (torque + friction torque) * angular speed / (indicated efficiency * lower heating value)``

        Returns:
            The engine.
        """

        def compute_fuel_g_per_s(speed_rpm: np.ndarray, torque_nm: np.ndarray) -> np.ndarray:
            friction_nm = 40 + 28 * (speed_rpm / 1400) ** 2
            speed_factor = 1 - 0.04 * ((speed_rpm - 1500) / 1000) ** 2
            indicated_efficiency = 0.463 * speed_factor / (1 + 0.025 * (torque_nm / 1500) ** 2)
            return (torque_nm + friction_nm) * speed_rpm * RAD_PER_S_PER_RPM / indicated_efficiency / DIESEL_J_PER_G

        speeds_rpm = np.union1d(np.linspace(600, 2300, 35), [1120, 1480])
        full_load_nm = np.interp(speeds_rpm, [600, 800, 1120, 1480, 1900, 2300], [800, 1050, 1500, 1500, 1300, 1121])
        return cls.tabulate(compute_fuel_g_per_s, speeds_rpm, np.zeros_like(full_load_nm), full_load_nm)

    @classmethod
    def read(
        cls,
        source: Source,
        full_load: Source | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
        rows: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        full_load_sheet: str | None = None,
    ) -> Engine:
        """Read a fuel map. The engine runs only where the map was measured.

        Args:
            source: A long table of ``speed``, ``torque`` and ``fuel`` (a flow or a BSFC), a grid, or a VECTO ``.vmap``.
            full_load: The maximum torque over speed, such as a VECTO ``.vfld``. By default the map's upper edge.
            columns: Headers that are not recognised, for ``speed``, ``torque``, ``fuel``, ``full_load_speed``
                and ``full_load_torque``.
            units: Units that the files do not state, by the same keys.
            rows: What a grid's first column holds, ``"speed"`` or ``"torque"``, if its corner cell does not say.
            encoding: The text encoding, if its detection fails.
            decimal: The decimal mark, ``"."`` or ``","``, for ambiguous numbers such as ``1.200``.
            sheet: The worksheet of ``source``, if the workbook has data on several.
            full_load_sheet: The worksheet of ``full_load``.

        Returns:
            The engine.

        Raises:
            ValueError: If a file is invalid or ambiguous, or the map's BSFC is implausible.
        """
        from ecodrive.truck.readers.maps import MapRequest, read_fuel_map  # deferred, since it imports pandas

        options = ReadOptions(columns=columns or {}, units=units or {}, encoding=encoding, decimal=decimal, sheet=sheet)
        request = MapRequest(source, full_load, options, rows, full_load_sheet, speed_count=MAP_SPEED_COUNT)
        return cls.tabulate(*read_fuel_map(request))

    def bsfc_g_per_kwh(self, speed_rpm: ArrayLike, torque_nm: ArrayLike) -> np.ndarray:
        """Compute the brake-specific fuel consumption, ``fuel flow / shaft power``.

        Args:
            speed_rpm: The shaft speed.
            torque_nm: The shaft torque.

        Returns:
            The BSFC, or NaN outside the map.
        """
        power_kw = np.multiply(speed_rpm, torque_nm) * RAD_PER_S_PER_RPM / 1e3
        with np.errstate(divide="ignore"):
            return self.at(speed_rpm, torque_nm) * 3600 / power_kw


class ElectricMachine(Machine):
    """A motor or generator with its inverter, whose table holds the loss in W for either direction of power."""

    @classmethod
    def rated(cls, power_kw: float, torque_nm: float, max_speed_rpm: float) -> ElectricMachine:
        """Build a machine with constant torque up to its base speed and constant power above. It peaks near 95%.

        With ``t`` and ``n`` as torque and speed relative to their maxima, the copper, iron and inverter losses are
        ``loss = rated power * (0.025 t² + 0.012 n + 0.02 n²) + 0.015 * shaft power``.

        Args:
            power_kw: The rated shaft power.
            torque_nm: The maximum torque.
            max_speed_rpm: The maximum speed.

        Returns:
            The machine.

        Raises:
            ValueError: If an argument is outside 1 to 100,000.
        """
        check_float("power_kw", power_kw, 1, 100_000)
        check_float("torque_nm", torque_nm, 1, 100_000)
        check_float("max_speed_rpm", max_speed_rpm, 1, 100_000)

        def compute_loss_w(speed_rpm: np.ndarray, shaft_torque_nm: np.ndarray) -> np.ndarray:
            relative_speed = speed_rpm / max_speed_rpm
            relative_torque = shaft_torque_nm / torque_nm
            copper_and_iron_loss = 0.025 * relative_torque**2 + 0.012 * relative_speed + 0.02 * relative_speed**2
            inverter_loss_w = 0.015 * shaft_torque_nm * speed_rpm * RAD_PER_S_PER_RPM
            return 1e3 * power_kw * copper_and_iron_loss + inverter_loss_w

        base_speed_rpm = 1e3 * power_kw / torque_nm / RAD_PER_S_PER_RPM
        speeds_rpm = np.union1d(np.linspace(0, max_speed_rpm, MAP_SPEED_COUNT), [min(base_speed_rpm, max_speed_rpm)])
        full_load_nm = torque_nm * base_speed_rpm / np.maximum(speeds_rpm, base_speed_rpm)
        return cls.tabulate(compute_loss_w, speeds_rpm, np.zeros_like(full_load_nm), full_load_nm)

    @classmethod
    def read(
        cls,
        source: Source,
        full_load: Source | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
        rows: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        full_load_sheet: str | None = None,
    ) -> ElectricMachine:
        """Read a map of efficiency, electric power or loss. Its motoring losses are used for generating too.

        Args:
            source: A long table of ``speed``, ``torque`` and one of ``efficiency``, ``power`` and ``loss``,
                a grid of efficiencies, or a VECTO ``.vemo``.
            full_load: The maximum torque over speed, such as a VECTO ``.vemp``. By default the map's upper edge.
            columns: Headers that are not recognised, by those keys, ``full_load_speed`` and ``full_load_torque``.
            units: Units that the files do not state, by the same keys.
            rows: What a grid's first column holds, ``"speed"`` or ``"torque"``, if its corner cell does not say.
            encoding: The text encoding, if its detection fails.
            decimal: The decimal mark, ``"."`` or ``","``, for ambiguous numbers such as ``1.200``.
            sheet: The worksheet of ``source``, if the workbook has data on several.
            full_load_sheet: The worksheet of ``full_load``.

        Returns:
            The machine.

        Raises:
            ValueError: If a file is invalid or ambiguous, or the map's efficiency is implausible.
        """
        from ecodrive.truck.readers.maps import MapRequest, read_loss_map  # deferred, since it imports pandas

        options = ReadOptions(columns=columns or {}, units=units or {}, encoding=encoding, decimal=decimal, sheet=sheet)
        request = MapRequest(source, full_load, options, rows, full_load_sheet, speed_count=MAP_SPEED_COUNT)
        return cls.tabulate(*read_loss_map(request))

    def efficiency(self, speed_rpm: ArrayLike, torque_nm: ArrayLike) -> np.ndarray:
        """Compute the motoring efficiency, ``shaft power / (shaft power + loss)``.

        Args:
            speed_rpm: The shaft speed.
            torque_nm: The shaft torque.

        Returns:
            The efficiency, or NaN outside the map.
        """
        power_w = np.multiply(speed_rpm, torque_nm) * RAD_PER_S_PER_RPM
        return power_w / (power_w + self.at(speed_rpm, torque_nm))
