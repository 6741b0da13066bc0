"""Compare controllers with dynamic programming (DP) that ends at the same SOC."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ecodrive.core.controller import Controller, check_named_controllers
from ecodrive.sim.features import Feature, Reward
from ecodrive.truck.config import Forward, Truck
from ecodrive.truck.cycles import Cycle
from ecodrive.truck.dp_reference import POSITION_TOLERANCE_M, compute_reference
from ecodrive.truck.episode_sampling import DEFAULT_INITIAL_SOC, DEFAULT_TARGET_SOC, PreviewKind, validate_cycles
from ecodrive.truck.fleet import DEFAULT_CHARGER_EFFICIENCY, EnergyRates, FleetAccounting
from ecodrive.truck.traces import trace_cycles
from ecodrive.truck.vehicle_selection import select_truck

DIESEL_G_PER_GALLON = 3_180.0  # 0.84 kg/l
METRES_PER_MILE = 1_609.344


def evaluate(
    controllers: Mapping[str, Controller],
    cycles: Sequence[Cycle],
    *,
    truck: Truck | None = None,
    initial_soc: float = DEFAULT_INITIAL_SOC,
    target_soc: float = DEFAULT_TARGET_SOC,
    stated_length: float = 1.0,
    preview: PreviewKind | None = None,
    forecast_seed: int = 0,
    features: Sequence[str | Feature] = (),
    reward: Reward | None = None,
    forward: Forward | None = None,
    charger_efficiency: float = DEFAULT_CHARGER_EFFICIENCY,
    prices: EnergyRates | None = None,
    emission_factors: EnergyRates | None = None,
) -> pd.DataFrame:
    """Drive each cycle with each controller, and compare its fuel with the optimum.

    ``gap_to_dp_pct = 100 * (fuel_g / dp_fuel_g - 1)``, where DP has the same load, zones and chargers, and ends at
    the controller's own final SOC. Both include engine starts. The gap is given where ``status`` is ``"ok"``.
    Otherwise the status is the first of these that applies:

    - ``"infeasible"``: no controller can finish the trip at ``target_soc`` without slowing for lack of energy.
    - ``"stranded"``: the truck could not move on, as with an empty battery in an engine-off zone.
    - ``"ran out of power"``: the controller left demand unmet, so the truck slowed.
    - ``"fell behind"``: the truck lost over 15% of the distance of a cycle that is indexed by time.
    - ``"missed target"``: the final SOC is more than about 0.05 from ``target_soc``, and could have been nearer.
      The gap is still given, but it does not count that miss, so it must not rank the controller.
    - ``"battery alone"``: the trip needs no fuel.

    Args:
        controllers: Policies and baselines, by name.
        cycles: The trips.
        truck: The vehicle of all controllers. The default is the one that the policies were trained on, or else
            ``Truck()``.
        initial_soc: The SOC at the start.
        target_soc: The SOC at which controllers should end.
        stated_length: The trip length that they are told, as a multiple of the true length.
        preview: ``"map"``, ``"exact"`` or None, as in `TruckVectorEnv`. `MPC` and previewing policies need one.
        forecast_seed: Determines the speed errors of the map preview.
        features: For a policy, the custom features that it was trained with. For a controller of your own, its
            observation columns; by default those of the env.
        reward: The reward that a Decision Transformer was trained with, if not the default.
        forward: The settings of the forward simulator; DP then solves the load that it produced. None selects the
            quasi-static simulator.
        charger_efficiency: The efficiency from the grid to the battery. ``grid_kwh`` is the energy charged on the way,
            plus the energy that restores ``initial_soc`` afterwards, over this efficiency.
        prices: The prices of fuel and grid energy. Without them, ``cost`` is NaN.
        emission_factors: The kg of CO2 per litre and per kWh. Without them, ``co2_kg`` is NaN.

    Returns:
        One row per controller and cycle.

    Raises:
        TypeError: If ``controllers`` or ``cycles`` is empty or holds objects of another type.
        ValueError: If an argument is out of range, a custom feature is missing, or the policies' truck is ambiguous.
    """
    check_named_controllers(controllers)
    accounting = FleetAccounting(charger_efficiency, prices, emission_factors)
    cycles = validate_cycles(cycles)
    cycle_names = _make_unique_names(cycles)
    truck = select_truck(truck, controllers.values())
    rows = []
    for controller_name, controller in controllers.items():
        traces = trace_cycles(
            controller,
            cycles,
            truck,
            features,
            initial_soc=initial_soc,
            target_soc=target_soc,
            stated_length=stated_length,
            preview=preview,
            forecast_seed=forecast_seed,
            reward=reward,
            forward=forward,
        )
        for cycle, cycle_name, trace in zip(cycles, cycle_names, traces, strict=True):
            labels = {"controller": controller_name, "cycle": cycle_name, "preview": preview or "none"}
            rows.append(labels | _compute_metrics(trace, cycle, truck) | accounting.compute_figures(trace))
    return pd.DataFrame(rows)


def _make_unique_names(cycles: Sequence[Cycle]) -> list[str]:
    """Return the cycles' names, with " (2)", " (3)" and so on appended to repeated ones."""
    names = pd.Series([cycle.name for cycle in cycles])
    occurrences = names.groupby(names).cumcount() + 1
    return names.where(occurrences == 1, names + " (" + occurrences.astype(str) + ")").tolist()


def _compute_metrics(trace: pd.DataFrame, cycle: Cycle, truck: Truck) -> dict[str, str | float]:
    reference = compute_reference(trace, cycle, truck)
    fuel_g = trace.fuel_g.sum()
    distance_m = trace.distance_m.iloc[-1]
    is_running = trace.engine_on > 0
    torque_ramps_nm_per_s = trace.engine_nm.diff()[is_running & is_running.shift(fill_value=False)]
    return {
        "status": reference.status,
        "fuel_g": fuel_g,
        "mpg": distance_m / METRES_PER_MILE / (fuel_g / DIESEL_G_PER_GALLON) if fuel_g else np.inf,
        "final_soc": trace.soc.iloc[-1],
        "min_soc": trace.soc.min(),
        "starts": int(trace.started.sum()),
        "gap_to_dp_pct": 100 * (fuel_g / reference.dp_fuel_g - 1),
        "torque_ramp_rms_nm_per_s": float(np.sqrt((torque_ramps_nm_per_s**2).mean())),
        "battery_throughput_kwh": trace.battery_kw.abs().sum() / 3600,
        "battery_wear_pct": 100 * trace.wear.sum(),
        "interventions": int(trace.intervened.sum()),
        "unmet_kwh": trace.unmet_kw.sum() / 3600,
        "distance_km": distance_m / 1e3,
        "shortfall_km": max(0.0, round(cycle.distance_m - distance_m, 3)) / 1e3,
        "dp_fuel_g": reference.dp_fuel_g,
        "time_s": trace.time_s.iloc[-1],
        "time_lost_s": _compute_time_lost_s(trace, cycle),
    }


def _compute_time_lost_s(trace: pd.DataFrame, cycle: Cycle) -> float:
    """Return the trip's duration less the schedule's, or NaN if the truck did not reach the end of a route."""
    if cycle.indexed_by == "distance" and trace.distance_m.iloc[-1] < cycle.distance_m - POSITION_TOLERANCE_M:
        return np.nan
    return float(trace.time_s.iloc[-1] - cycle.duration_s)
