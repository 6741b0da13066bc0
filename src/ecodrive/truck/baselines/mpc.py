"""Model predictive control (MPC): predictive ECMS on the env's preview."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ecodrive.core.controller import ActionFunction
from ecodrive.core.validation import check_int, check_non_negative, check_positive, check_range
from ecodrive.core.wrappers import AnyEnv
from ecodrive.sim.single_env import get_simulated_env
from ecodrive.truck.baselines.ecms import ECMS
from ecodrive.truck.baselines.mpc_kernels import PlannerSettings, Plans, compute_generator_powers_w
from ecodrive.truck.env import TruckVectorEnv
from ecodrive.truck.powertrain.series_hybrid import encode_actions

MAX_HORIZON_S = 36_000


@dataclass(frozen=True)
class MPC:
    """Predictive ECMS. It needs ``preview="map"`` or ``"exact"``, and knows nothing else of the future.

    ```text
    minimize  sum over the horizon of (fuel + start_fuel_g * [the engine starts])  +  V(E at the horizon's end)
    ```

    ``V`` is the forecast's cost-to-go for the rest of the trip. A Viterbi pass chooses when the engine runs, and
    bisection finds the equivalence factor that respects the SOC limits, engine-off zones and chargers. In each second
    it applies that factor to the measured demand. If the trip is longer than stated, it continues as `ECMS`.

    The defaults were tuned on synthetic trips by ``benchmarks/truck_tune.py``.

    Attributes:
        horizon_s: The length of a plan.
        replan_s: The time between plans.
        error_decay_s: The time constant with which the current error of the demand forecast is expected to decay.
        bias: A relative offset on the slope of ``V``.
        tolerance_s: A plan keeps its factor while its energy error is below ``tolerance_s`` at the minimum-BSFC power.
    """

    horizon_s: int = 3_600
    replan_s: int = 60
    error_decay_s: float = 5.0
    bias: float = 0.0
    tolerance_s: float = 25.0
    reads_observations: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_int("horizon_s", self.horizon_s, 1, MAX_HORIZON_S)
        check_int("replan_s", self.replan_s, 1, self.horizon_s)
        check_positive(self, "error_decay_s")
        check_non_negative(self, "tolerance_s")
        check_range(self, -0.1, 0.1, "bias")

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return the function that acts in ``envs``, which must be a truck env without action wrappers.

        Raises:
            ValueError: If ``envs`` has no preview.
        """
        env = get_simulated_env(envs, TruckVectorEnv)
        powertrain = env.simulator.powertrain
        preview = env.simulator.preview
        if preview is None:
            raise ValueError("MPC needs a preview, got preview=None; pass preview='map' or preview='exact'")
        settings = PlannerSettings(
            int(self.horizon_s),
            int(self.replan_s),
            float(self.error_decay_s),
            float(self.bias),
            float(self.tolerance_s),
        )
        plans = Plans(
            first_rows=np.zeros(env.num_envs, np.int64),
            ages_s=np.full(env.num_envs, self.replan_s, np.int64),
            factors_g_per_j=np.zeros(env.num_envs),
            advantages_g=np.zeros((env.num_envs, self.horizon_s + 1)),
        )
        compute_ecms_actions = ECMS().start(envs)
        remaining_m = env.quantities.remaining_m

        def compute_actions(observations: np.ndarray, rewards: np.ndarray, first: np.ndarray) -> np.ndarray:
            powers_w = compute_generator_powers_w(powertrain, preview, settings, env.state, first, plans)
            actions = encode_actions(powertrain, powers_w)
            if remaining_m.all():
                return actions
            return np.where(remaining_m[:, None] > 0, actions, compute_ecms_actions(observations, rewards, first))

        return compute_actions
