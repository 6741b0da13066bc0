"""Fleet figures of a trip: litres of fuel, energy from the grid, cost and CO2."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ecodrive.core.validation import check_float, check_non_negative

DIESEL_G_PER_L = 840.0
DEFAULT_CHARGER_EFFICIENCY = 0.9


@dataclass(frozen=True, kw_only=True)
class EnergyRates:
    """An amount per unit of each energy source: prices in any currency, or emission factors in kg of CO2.

    Attributes:
        fuel_per_l: The amount per litre of diesel.
        grid_per_kwh: The amount per kWh from the grid.
    """

    fuel_per_l: float
    grid_per_kwh: float

    def __post_init__(self) -> None:
        check_non_negative(self, "fuel_per_l")
        # Electricity prices can be negative.
        check_float("grid_per_kwh", self.grid_per_kwh)


@dataclass(frozen=True)
class FleetAccounting:
    """The arguments of `evaluate` that convert a trace to fleet figures."""

    charger_efficiency: float
    prices: EnergyRates | None
    emission_factors: EnergyRates | None

    def __post_init__(self) -> None:
        check_float("charger_efficiency", self.charger_efficiency, 0.1, 1)
        for name, rates in (("prices", self.prices), ("emission_factors", self.emission_factors)):
            if rates is not None and not isinstance(rates, EnergyRates):
                raise TypeError(f"{name} must be an EnergyRates(fuel_per_l=..., grid_per_kwh=...), got {rates!r}")

    def compute_figures(self, trace: pd.DataFrame) -> dict[str, float]:
        """Return the result columns of one trip. Figures per distance are NaN for a trip without distance."""
        fuel_l = trace.fuel_g.sum() / DIESEL_G_PER_L
        charged_kwh = trace.charged_kw.sum() / 3600
        recharge_kwh = max(trace.stored_kwh.iloc[0] - trace.stored_kwh.iloc[-1], 0)
        grid_kwh = (charged_kwh + recharge_kwh) / self.charger_efficiency
        distance_100km = trace.distance_m.iloc[-1] / 1e5 or np.nan
        return {
            "fuel_l_per_100km": fuel_l / distance_100km,
            "charged_kwh": charged_kwh,
            "grid_kwh": grid_kwh,
            "grid_kwh_per_100km": grid_kwh / distance_100km,
            "cost": _apply_rates(self.prices, fuel_l, grid_kwh),
            "co2_kg": _apply_rates(self.emission_factors, fuel_l, grid_kwh),
        }


def _apply_rates(rates: EnergyRates | None, fuel_l: float, grid_kwh: float) -> float:
    return np.nan if rates is None else rates.fuel_per_l * fuel_l + rates.grid_per_kwh * grid_kwh
