"""The truck's built-in rewards. Any other function of the quantities is a valid reward too."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from ecodrive.core.controller import Controller, get_controller_spec
from ecodrive.core.validation import check_non_negative
from ecodrive.sim.features import Quantities, Reward

# A stranded truck also pays for its unmet demand and its cost-to-go. A larger penalty would dominate the critic's loss.
_STRANDED_PENALTY = 10.0
_VERSION_1_CORRECTION_G_PER_KWH = 40.0

# The SOC thresholds of the truck paper's reward.
_BAND_MIN_SOC = 0.15
_BAND_MAX_SOC = 0.18
_OVERCHARGE_SOC = 0.85


@dataclass(frozen=True)
class PricedReward:
    """Negative fuel, with potential-based shaping by the trip's approximate cost-to-go ``V``.

    ```text
    r = (V(before) - V(after) - fuel_g - penalties) / best_fuel_g
    penalties = (unmet_g_per_kwh * unmet_kw + correction_g_per_kwh * correction_kw) / 3600
                + battery_life_g * wear + 10 * best_fuel_g * stranded
    ```

    The shaping telescopes, so a trip's return is ``V(start) - V(end) - fuel - penalties``. ``V(end)`` depends on the
    final SOC alone: it charges 1.4 times the minimum specific fuel consumption for energy below the target, and credits
    0.75 times for energy above it. Within the trip, the shaping prices each step's change of stored energy at once.
    ``V`` knows the true future, so it is no feature. The unit is one second of fuel at the minimum-BSFC point.

    Attributes:
        battery_life_g: The cost of the pack's whole life, in grams of fuel.
        correction_g_per_kwh: A penalty on the battery guard's corrections, so that the agent does not rely on them.
        unmet_g_per_kwh: The penalty on demand that is not met, which slows the truck.
    """

    battery_life_g: float = 0.0
    correction_g_per_kwh: float = 0.0
    unmet_g_per_kwh: float = 400.0

    def __post_init__(self) -> None:
        check_non_negative(self, "battery_life_g", "correction_g_per_kwh", "unmet_g_per_kwh")

    def __call__(self, quantities: Quantities) -> np.ndarray:
        """Return the reward of each env."""
        reward_g = self._compute_shaping_g(quantities) - quantities.fuel_g
        reward_g -= self.unmet_g_per_kwh / 3600 * quantities.unmet_kw
        if self.correction_g_per_kwh:
            reward_g -= self.correction_g_per_kwh / 3600 * quantities.correction_kw
        if self.battery_life_g:
            reward_g -= self.battery_life_g * quantities.wear
        return reward_g / quantities.best_fuel_g - _STRANDED_PENALTY * quantities.stranded

    def _compute_shaping_g(self, quantities: Quantities) -> np.ndarray:
        return quantities.cost_decrease_g


@dataclass(frozen=True)
class CausalReward(PricedReward):
    """`PricedReward` with adaptive ECMS in place of the cost-to-go, so that it reveals nothing of the future.

    ```text
    r = (charge_value_g - best_margin_g - fuel_g - penalties) / best_fuel_g
    ```

    Its sum does not order controllers by fuel, and an agent that trains on it tends to imitate `ECMS`.
    """

    def _compute_shaping_g(self, quantities: Quantities) -> np.ndarray:
        return quantities.charge_value_g - quantities.best_margin_g


def select_observed_reward(controller: Controller, reward: Reward | None) -> Reward | None:
    """Return the reward that ``controller`` observes in an evaluation.

    A learned policy may condition on its rewards, so it gets the causal form of a `PricedReward`. For a policy of
    format version 1, that is exactly the reward that it was trained with.
    """
    spec = get_controller_spec(controller)
    priced_reward = PricedReward() if reward is None else reward
    if spec is None or not hasattr(controller, "return_decay") or type(priced_reward) is not PricedReward:
        return reward
    causal_reward = CausalReward(**asdict(priced_reward))
    is_version_1 = spec.custom_features is None
    if is_version_1:
        correction_g_per_kwh = causal_reward.correction_g_per_kwh or _VERSION_1_CORRECTION_G_PER_KWH
        return replace(causal_reward, correction_g_per_kwh=correction_g_per_kwh, unmet_g_per_kwh=0.0)
    return causal_reward


@dataclass(frozen=True)
class PaperReward:
    """The reward of the truck paper: a fuel penalty (its Eq. 3) and a piecewise linear SOC term (its Eq. 4).

    The signs follow the paper's text. As printed, Eq. 3 would penalize the target band.

    ```text
    r = soc_term - fuel * fuel_kg * initial_soc^2
    soc_term = low * (soc - 0.15)      if soc < 0.15
               good * (soc - 0.15)     if 0.15 <= soc <= 0.18
               -high * (soc - 0.85)    if soc > 0.85
               0                       otherwise
    ```

    Attributes:
        fuel: The weight of the fuel in kg.
        low: The slope of the penalty below the target band.
        good: The slope of the bonus within the band.
        high: The slope of the penalty above a SOC of 0.85.
    """

    fuel: float = 5.0
    low: float = 15.0
    good: float = 2.5
    high: float = 10.0

    def __call__(self, quantities: Quantities) -> np.ndarray:
        """Return the reward of each env."""
        soc = quantities.soc
        soc_offset = soc - _BAND_MIN_SOC
        band_bonus = np.where(soc <= _BAND_MAX_SOC, self.good * soc_offset, 0.0)
        band_term = np.where(soc_offset < 0, self.low * soc_offset, band_bonus)
        overcharge_penalty = self.high * np.maximum(soc - _OVERCHARGE_SOC, 0)
        fuel_penalty = self.fuel * quantities.fuel_g / 1e3 * quantities.initial_soc**2
        return band_term - overcharge_penalty - fuel_penalty
