"""The truck's built-in features, scaled to the vehicle. ``docs/reference/truck.md`` defines each."""

from collections.abc import Sequence

import numpy as np

from ecodrive.core.units import J_PER_KWH
from ecodrive.sim.features import Feature, Quantities
from ecodrive.truck.config import Truck
from ecodrive.truck.powertrain.params import build_powertrain, get_params
from ecodrive.truck.state import PREVIEW_FIELDS

PAPER_FEATURES = ("soc", "distance_m", "demand_kw")
"""The observation of the truck paper."""

DEFAULT_FEATURES = (
    "soc",
    "needed_duty",
    "price_g_per_kwh",
    "running_margin",
    "best_power_kw",
    "engine_on",
    "demand_kw",
    "recent_demand_kw",
    "mean_demand_kw",
    "speed_mps",
    "acceleration_mps2",
    "grade",
    "usual_demand_kw",
    "demand_swing_kw",
    "demand_spread_kw",
    "usual_speed_mps",
)
"""The default observation: the state, the inputs and results of adaptive ECMS, and statistics of the demand."""

PREVIEW_FEATURES = PREVIEW_FIELDS
"""What an env with a preview adds to the default observation."""


def get_default_features(preview: str | None) -> tuple[str, ...]:
    """Return the names of the default observation of an env with this ``preview``."""
    return DEFAULT_FEATURES if preview is None else DEFAULT_FEATURES + PREVIEW_FEATURES


def check_no_preview_features(features: Sequence[str | Feature]) -> None:
    """Raise ValueError if ``features``, which are those of an env without a preview, include one of the preview."""
    names = [feature.name if isinstance(feature, Feature) else feature for feature in features]
    preview_names = [name for name in names if name in PREVIEW_FEATURES]
    if preview_names:
        raise ValueError(
            f"The feature {preview_names[0]} needs a preview, got preview=None; pass preview='map' or preview='exact'"
        )


def make_built_in_features(truck: Truck) -> dict[str, Feature]:
    """Return the features by name. Powers and the equivalence factor are scaled by the minimum-BSFC point."""
    params = get_params(build_powertrain(truck))
    power_kw = params.min_bsfc_power_w / 1e3
    min_bsfc_g_per_kwh = params.min_bsfc_g_per_j * J_PER_KWH
    features = (
        Feature("soc", center=0.5, scale=0.35),
        Feature("target_soc", center=0.5, scale=0.35),
        Feature("distance_m", center=80e3, scale=80e3),
        Feature("remaining_m", center=80e3, scale=80e3),
        Feature("needed_duty", center=0.5, scale=0.5),
        Feature("price_g_per_kwh", center=min_bsfc_g_per_kwh, scale=0.05 * min_bsfc_g_per_kwh),
        Feature("running_margin", _compute_running_margin),
        Feature("engine_on", center=0.5, scale=0.5),
        Feature("speed_mps", center=20, scale=10),
        Feature("acceleration_mps2", scale=0.4),
        Feature("grade", scale=0.02),
        Feature("best_power_kw", center=power_kw, scale=power_kw),
        Feature("demand_kw", center=power_kw, scale=power_kw),
        Feature("recent_demand_kw", center=power_kw, scale=power_kw),
        Feature("usual_demand_kw", center=power_kw, scale=power_kw),
        Feature("mean_demand_kw", center=power_kw, scale=power_kw),
        Feature("demand_swing_kw", center=power_kw / 3, scale=power_kw / 3),
        Feature("demand_spread_kw", center=power_kw / 3, scale=power_kw / 3),
        Feature("usual_speed_mps", center=20, scale=10),
        Feature("engine_allowed", center=0.5, scale=0.5),
        Feature("charger_kw", scale=power_kw),
        Feature("reserve_soc", center=0.5, scale=0.35),
        Feature("preview_price_g_per_kwh", center=min_bsfc_g_per_kwh, scale=0.05 * min_bsfc_g_per_kwh),
        Feature("preview_power_kw", center=power_kw, scale=power_kw),
        Feature("preview_margin"),
        *(Feature(name) for name in PREVIEW_FIELDS if name.startswith("preview_saving_")),
        Feature("preview_deficit", scale=3),
        Feature("preview_headroom", scale=3),
        Feature("preview_engine_time", center=3, scale=2),
        Feature("preview_demand_kw", center=power_kw, scale=power_kw),
        Feature("preview_error_kw", scale=power_kw / 3),
        Feature("preview_zone_m", center=100e3, scale=100e3),
        Feature("preview_charger_m", center=100e3, scale=100e3),
    )
    return {feature.name: feature for feature in features}


def _compute_running_margin(quantities: Quantities) -> np.ndarray:
    """Return the normalized ECMS saving. The arcsinh resolves values near zero, where the engine should switch."""
    return np.arcsinh(quantities.running_margin_g / quantities.best_fuel_g * 60)
