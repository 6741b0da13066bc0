"""Decide whether a trace is comparable with dynamic programming (DP), and compute DP's fuel if it is."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ecodrive.core.units import J_PER_KWH
from ecodrive.truck.baselines.dp import DP, build_trip_load, is_target_reachable, solve_trip
from ecodrive.truck.baselines.dp_kernels import TripLoad, compute_final_energy_j
from ecodrive.truck.config import Truck
from ecodrive.truck.cycles import Cycle
from ecodrive.truck.demand import compute_demand_profile
from ecodrive.truck.powertrain.params import build_powertrain, convert_soc_to_energy_j, get_params
from ecodrive.truck.transitions import UNMET_TOLERANCE_W

# The fraction of a time-indexed cycle's distance that a truck may lose.
MAX_SHORTFALL_FRACTION = 0.15
# The final energy may miss the target by this fraction of the capacity. For a small battery, it may miss it by the
# energy of TARGET_TOLERANCE_S at the minimum-BSFC power, which is about that of one stop from highway speed.
TARGET_TOLERANCE_FRACTION = 0.05
TARGET_TOLERANCE_S = 60
POSITION_TOLERANCE_M = 1e-3


class Reference(NamedTuple):
    """The status of a result, and the fuel of DP on the same load, or NaN if there is no gap."""

    status: str
    dp_fuel_g: float = np.nan


def compute_reference(trace: pd.DataFrame, cycle: Cycle, truck: Truck) -> Reference:
    """Return the first status that applies to ``trace``. `evaluate` documents them."""
    powertrain = build_powertrain(truck)
    params = get_params(powertrain)
    profile = compute_demand_profile(powertrain, cycle)
    nominal_load = build_trip_load(profile[:-1])
    initial_energy_j = trace.stored_kwh.iloc[0] * J_PER_KWH
    target_energy_j = float(convert_soc_to_energy_j(params, trace.target_soc.iloc[0]))

    is_route = cycle.indexed_by == "distance"
    does_motor_stall = is_route and profile["distance_m"][-1] < cycle.distance_m - POSITION_TOLERANCE_M
    if does_motor_stall or not is_target_reachable(
        powertrain, nominal_load, initial_energy_j, target_energy_j, params.max_generator_w
    ):
        return Reference("infeasible")
    if trace.stranded.any():
        return Reference("stranded")
    if trace.unmet_kw.max() * 1e3 > UNMET_TOLERANCE_W:
        return Reference("ran out of power")
    if trace.distance_m.iloc[-1] < (1 - MAX_SHORTFALL_FRACTION) * cycle.distance_m:
        return Reference("fell behind")

    load = _get_trace_load(trace)
    dp_fuel_g = _compute_dp_fuel_g(powertrain, load, trace, target_energy_j)
    if _is_target_missed(powertrain, load, trace, target_energy_j):
        return Reference("missed target", dp_fuel_g or np.nan)
    if np.isnan(dp_fuel_g):
        return Reference("infeasible")
    return Reference("battery alone") if dp_fuel_g == 0 else Reference("ok", dp_fuel_g)


def _compute_dp_fuel_g(powertrain: np.ndarray, load: TripLoad, trace: pd.DataFrame, target_energy_j: float) -> float:
    """Return DP's fuel for the trace's final energy, or 0 if the trace used no fuel or the target needs none."""
    initial_energy_j = trace.stored_kwh.iloc[0] * J_PER_KWH
    has_enough_power = load.demands_w.max() <= get_params(powertrain).max_discharge_w
    needs_no_fuel = has_enough_power and is_target_reachable(powertrain, load, initial_energy_j, target_energy_j, 0.0)
    if needs_no_fuel or trace.fuel_g.sum() == 0:
        return 0.0
    # The forward simulator's battery has other losses than DP's, so the controller's powers are replayed on DP's.
    final_energy_j = compute_final_energy_j(powertrain, trace.battery_kw.to_numpy()[1:] * 1e3, initial_energy_j)
    return solve_trip(DP(), powertrain, load, initial_energy_j, final_energy_j).fuel_g


def _get_trace_load(trace: pd.DataFrame) -> TripLoad:
    """Return the load that the trace had. A row holds the next second's state and the previous second's outputs."""
    demands_kw = trace.load_kw.to_numpy()[1:] - trace.charger_kw.to_numpy()[:-1]
    return TripLoad(demands_kw * 1e3, trace.engine_allowed.to_numpy()[:-1] > 0)


def _is_target_missed(powertrain: np.ndarray, load: TripLoad, trace: pd.DataFrame, target_energy_j: float) -> bool:
    """Return whether the trace ends far below the target, or far above both it and the lowest reachable energy."""
    params = get_params(powertrain)
    initial_energy_j, final_energy_j = trace.stored_kwh.iloc[[0, -1]] * J_PER_KWH
    lowest_energy_j = compute_final_energy_j(powertrain, load.demands_w, initial_energy_j)
    tolerance_j = max(TARGET_TOLERANCE_FRACTION * params.full_energy_j, TARGET_TOLERANCE_S * params.min_bsfc_power_w)
    return not target_energy_j - tolerance_j <= final_energy_j <= max(target_energy_j, lowest_energy_j) + tolerance_j
