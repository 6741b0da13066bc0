"""The built-in rewards. Any function of the quantities can be a reward too."""

from dataclasses import dataclass

import numpy as np

from ecodrive.core.validation import check_non_negative, check_positive
from ecodrive.sim.features import Quantities

DEFAULT_TIME_KW = 80.0


@dataclass(frozen=True)
class PricedReward:
    """The negative energy loss, with time, discomfort and safety interventions weighted as energy.

    ```text
    reward = -per_kwh * (step_loss_kwh + cost_kj / 3600)
    cost_kj = (time_kw + auxiliary_kw) * step_delay_s + harshness_kw * step_harshness
              + jerk_kw * jerk_mps3^2 * step_s + override_kw * (step_override + step_excess) + creep_kw * step_creep_s
    ```

    Two terms are shaped. ``step_loss_kwh`` credits kinetic and potential energy at once, and ``step_delay_s``
    charges time when the ETA changes instead of as it passes. Neither changes which driver is best; both speed up
    learning.

    Attributes:
        time_kw: The weight of time, in addition to the auxiliary load. None reads the quantity ``time_kw``, which an
            env with a ``time_kw`` range draws for each episode.
        harshness_kw: The weight of the squared actual acceleration, per (m/s²)².
        jerk_kw: The weight of the squared jerk, per (m/s³)².
        override_kw: The weight of the safety layer's absolute correction, and of an action's excess over the comfort
            limits, per m/s².
        per_kwh: The reward for one kWh.
        creep_kw: The weight of standing or creeping in mid-block, and of standing at a stop after the dwell.
    """

    time_kw: float | None = DEFAULT_TIME_KW
    harshness_kw: float = 0.3
    jerk_kw: float = 1.5
    override_kw: float = 3.0
    per_kwh: float = 10.0
    creep_kw: float = 20.0

    def __post_init__(self) -> None:
        if self.time_kw is not None:
            check_non_negative(self, "time_kw")
        check_non_negative(self, "harshness_kw", "jerk_kw", "override_kw", "creep_kw")
        check_positive(self, "per_kwh")

    def __call__(self, quantities: Quantities) -> np.ndarray:
        """Return each env's reward for the latest step."""
        time_kw = quantities.time_kw if self.time_kw is None else self.time_kw
        time_cost_kj = (time_kw + quantities.auxiliary_kw) * quantities.step_delay_s
        acceleration_cost_kj = self.harshness_kw * quantities.step_harshness
        jerk_cost_kj = self.jerk_kw * quantities.jerk_mps3**2 * quantities.step_s
        comfort_cost_kj = acceleration_cost_kj + jerk_cost_kj
        override_cost_kj = self.override_kw * (quantities.step_override + quantities.step_excess)
        creep_cost_kj = self.creep_kw * quantities.step_creep_s
        cost_kj = time_cost_kj + comfort_cost_kj + override_cost_kj + creep_cost_kj
        return -self.per_kwh * (quantities.step_loss_kwh + cost_kj / 3600)


@dataclass(frozen=True)
class PaperReward:
    """The online reward of the bus paper (its Eq. 6). `Bus.paper` is the energy model that belongs to it.

    ```text
    reward = speed * v / ideal_speed_mps - comfort * a^2 - energy * step_energy_kwh + arrival * arrived
    ```

    Attributes:
        energy: The weight of the step's energy, with auxiliaries.
        speed: The weight of the normalized speed.
        comfort: The weight of the squared acceleration.
        ideal_speed_mps: The speed that normalizes ``v``.
        arrival: The bonus at the finish line. The paper does not state its value.
    """

    energy: float = 0.7
    speed: float = 0.2
    comfort: float = 0.1
    ideal_speed_mps: float = 10.0
    arrival: float = 10.0

    def __call__(self, quantities: Quantities) -> np.ndarray:
        """Return each env's reward for the latest step."""
        energy_kwh = quantities.step_drive_kwh + quantities.auxiliary_kw * quantities.step_s / 3600
        speed_reward = self.speed * quantities.speed_mps / self.ideal_speed_mps
        comfort_cost = self.comfort * quantities.acceleration_mps2**2
        return speed_reward - comfort_cost - self.energy * energy_kwh + self.arrival * quantities.arrived
