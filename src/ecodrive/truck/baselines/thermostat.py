"""The rule-based thermostat strategy: charge-depleting, then charge-sustaining."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ecodrive.core.controller import ActionFunction
from ecodrive.core.validation import check_range
from ecodrive.core.wrappers import AnyEnv
from ecodrive.sim.single_env import get_simulated_env
from ecodrive.truck.env import TruckVectorEnv
from ecodrive.truck.powertrain.params import get_params
from ecodrive.truck.powertrain.series_hybrid import ENGINE_OFF_POWER_W, encode_actions


@dataclass(frozen=True)
class Thermostat:
    """Deplete the battery to the target SOC, then sustain that by on/off control at the minimum-BSFC point.

    The engine starts below ``target_soc - band`` and stops at ``target_soc + band``. Below the band, it follows the
    demand whenever that exceeds the minimum-BSFC power. Before an engine-off zone, the band lies above
    ``reserve_soc``, and the engine runs at full power below that.

    Attributes:
        band: Half the width of the SOC hysteresis.
    """

    band: float = 0.01
    reads_observations: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_range(self, 0, 0.5, "band")

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return the function that acts in ``envs``, which must be a truck env without action wrappers."""
        env = get_simulated_env(envs, TruckVectorEnv)
        quantities = env.quantities
        powertrain = env.simulator.powertrain
        target_soc = env.simulator.settings.target_soc
        params = get_params(powertrain)
        min_bsfc_power_w = params.min_bsfc_power_w
        max_generator_w = params.max_generator_w

        def compute_actions(observations: np.ndarray, rewards: np.ndarray, first: np.ndarray) -> np.ndarray:
            reserve_soc = quantities.reserve_soc
            center_soc = np.where(reserve_soc > 0, np.maximum(reserve_soc + self.band, target_soc), target_soc)
            is_below_band = quantities.soc < center_soc - self.band
            is_charging = (quantities.engine_on > 0) & (quantities.soc < center_soc + self.band)
            generator_w = np.maximum(min_bsfc_power_w, is_below_band * quantities.demand_kw * 1e3)
            generator_w[quantities.soc < reserve_soc] = max_generator_w
            return encode_actions(powertrain, np.where(is_below_band | is_charging, generator_w, ENGINE_OFF_POWER_W))

        return compute_actions
