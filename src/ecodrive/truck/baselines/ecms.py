"""The adaptive equivalent consumption minimization strategy (ECMS)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ecodrive.core.controller import ActionFunction
from ecodrive.core.validation import check_non_negative, check_range
from ecodrive.core.wrappers import AnyEnv
from ecodrive.sim.single_env import get_simulated_env
from ecodrive.truck.env import TruckVectorEnv
from ecodrive.truck.powertrain.series_hybrid import ENGINE_OFF_POWER_W, encode_actions


@dataclass(frozen=True)
class ECMS:
    """Adaptive ECMS: minimize ``fuel + equivalence factor * battery energy`` in each second, with hysteresis.

    It reads the same equivalence factor as the default agent. A running engine delivers ``best_power_kw``. The engine
    starts or stops when a cumulative sum (CUSUM) of the regret of its current state exceeds a threshold:

    ```text
    margin = running_margin_g - bias * best_fuel_g
    regret = max(regret + (margin if the engine is off else -margin), 0)
    ```

    On synthetic trips, the defaults are within 0.03 points of the best gap that ``benchmarks/truck_tune.py`` finds.

    Attributes:
        start_after: The regret at which the engine starts, as a multiple of the fuel of one start.
        stop_after: The regret at which it stops, in the same unit.
        bias: An offset against running, as a fraction of the fuel rate at the minimum-BSFC point.
    """

    start_after: float = 0.5
    stop_after: float = 0.4
    bias: float = 0.006
    reads_observations: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_non_negative(self, "start_after", "stop_after")
        check_range(self, -1, 1, "bias")

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return the function that acts in ``envs``, which must be a truck env without action wrappers."""
        env = get_simulated_env(envs, TruckVectorEnv)
        quantities = env.quantities
        regret_g = np.zeros(env.num_envs)

        def compute_actions(observations: np.ndarray, rewards: np.ndarray, first: np.ndarray) -> np.ndarray:
            is_running = quantities.engine_on > 0
            margin_g = quantities.running_margin_g - self.bias * quantities.best_fuel_g
            regret_g[:] = np.maximum(regret_g * ~first + np.where(is_running, -margin_g, margin_g), 0)
            threshold_g = env.truck.start_fuel_g * np.where(is_running, self.stop_after, self.start_after)
            should_switch = regret_g > threshold_g
            regret_g[should_switch] = 0
            generator_w = np.where(is_running ^ should_switch, quantities.best_power_kw * 1e3, ENGINE_OFF_POWER_W)
            return encode_actions(env.simulator.powertrain, generator_w)

        return compute_actions
