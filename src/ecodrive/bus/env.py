"""``ecodrive/Bus-v0``: choose the acceleration of a bus along a signalised corridor."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ecodrive.bus.backends.base import BusSimulator
from ecodrive.bus.backends.native import NativeSimulator
from ecodrive.bus.backends.sumo.simulator import SumoSimulator
from ecodrive.bus.built_in_corridors import resolve_corridors
from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.features import BUILT_IN_FEATURES, DEFAULT_FEATURES
from ecodrive.bus.physics.records import SimulationTables
from ecodrive.bus.rendering import render_frame
from ecodrive.bus.rewards import PricedReward
from ecodrive.bus.scenario import Scenario
from ecodrive.core.validation import check_float
from ecodrive.sim.features import Feature, Reward, resolve_features
from ecodrive.sim.single_env import SingleEnv
from ecodrive.sim.vector_env import SimulatedVectorEnv


class BusVectorEnv(SimulatedVectorEnv[BusSimulator]):
    """Several buses, each on its own run.

    The action is an acceleration in m/s², held for one control step. A step that reaches a stop includes the dwell.
    When an episode ends, ``info`` has its ``energy_kwh`` and ``time_s``. After an arrival they equal the columns of
    `evaluate`; after a truncation they are the totals so far.

    Args:
        num_envs: The number of buses.
        bus: The vehicle.
        corridor: One corridor, or several to draw from. The default is ``corridor("both")``.
        interval_s: The length of a control step, a multiple of 0.1 s.
        v2i_loss: Whether SPaT messages are lost with a probability that rises with distance.
        features: The observation columns: built-in names and `Feature` objects.
        reward: A function of the quantities. The default is `PricedReward`.
        scenarios: Runs to play in a cycle instead of drawing new ones; they replace ``corridor``. Env ``i`` plays
            scenarios ``i``, ``i + num_envs`` and so on. A seeded reset of all envs restarts the sequence.
        record: Whether to keep each tick of the current runs in ``world.trace``.
        render_mode: ``"rgb_array"`` or None.
        backend: ``"native"``, or ``"sumo"`` to let SUMO move the vehicles of a single env.
        max_episode_steps: Truncates episodes after this many steps.
        time_kw: A ``(minimum, maximum)`` pair, from which each episode draws its weight of time uniformly. The
            feature ``time_kw`` is then added, and the default reward reads it. See `tune_policy`.

    Raises:
        ValueError: If a setting is out of range, or a scenario's tables do not match its corridor.
        TypeError: If ``bus``, ``corridor`` or ``scenarios`` has the wrong type.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012  (Gymnasium's convention)

    def __init__(
        self,
        num_envs: int = 1,
        *,
        bus: Bus | None = None,
        corridor: Corridor | Sequence[Corridor] | None = None,
        interval_s: float = 1.0,
        v2i_loss: bool = True,
        features: Sequence[str | Feature] = DEFAULT_FEATURES,
        reward: Reward | None = None,
        scenarios: Sequence[Scenario] = (),
        record: bool = False,
        render_mode: str | None = None,
        backend: str = "native",
        max_episode_steps: int | None = None,
        time_kw: tuple[float, float] | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f'render_mode must be "rgb_array" or None, got {render_mode!r}')
        if backend not in ("native", "sumo"):
            raise ValueError(f'backend must be "native" or "sumo", got {backend!r}')
        if not isinstance(bus, Bus | None):
            raise TypeError(f"bus must be a Bus, got {bus!r}")
        simulator_type = SumoSimulator if backend == "sumo" else NativeSimulator
        simulator = simulator_type(
            num_envs, bus or Bus(), resolve_corridors(corridor), scenarios, interval_s, v2i_loss, record
        )
        if time_kw is not None:
            _check_time_range(time_kw, reward)
            min_kw, max_kw = simulator.time_range_kw = (float(time_kw[0]), float(time_kw[1]))
            reward = reward or PricedReward(time_kw=None)
            # The scaling maps the range to ±1, from which `tune_policy` recovers it.
            time_feature = Feature("time_kw", center=(min_kw + max_kw) / 2, scale=(max_kw - min_kw) / 2)
            features = [*resolve_features(features, BUILT_IN_FEATURES), time_feature]
        super().__init__(simulator, features, BUILT_IN_FEATURES, reward or PricedReward(), max_episode_steps)
        self.render_mode = render_mode

    @property
    def bus(self) -> Bus:
        """The vehicle."""
        return self.simulator.vehicle

    @property
    def scenarios(self) -> dict[int, Scenario]:
        """The scenario of each env's current episode, by env index."""
        return self.simulator.current_scenarios

    @property
    def world(self) -> SimulationTables:
        """The simulator's tables.

        With ``record=True``, ``world.trace[env, tick]`` holds the position, speed, leader gap, energy, passengers,
        action and dwell flag for each tick of the current episode, up to ``quantities.tick[env]``.
        """
        return self.simulator.tables

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start new episodes in all envs, or in those that ``options["reset_mask"]`` selects."""
        self.simulator.detach_krauss_driver()
        return super().reset(seed=seed, options=options)

    def render(self) -> Any:
        """Return one RGB frame per env, or None without a ``render_mode``."""
        if self.render_mode is None:
            return None
        if not self.reset_count:
            raise gym.error.ResetNeeded("Call reset before render")
        return tuple(
            render_frame(self.state[env_index], self.scenarios[env_index], self.bus)
            for env_index in range(self.num_envs)
        )


class BusEnv(SingleEnv):
    """One bus.

    Args:
        **settings: The keywords of `BusVectorEnv`.
    """

    metadata = BusVectorEnv.metadata
    vector: BusVectorEnv

    def __init__(self, **settings: Any) -> None:
        super().__init__(BusVectorEnv(1, **settings))

    @property
    def world(self) -> SimulationTables:
        """The simulator's tables, as in `BusVectorEnv`."""
        return self.vector.world


def _check_time_range(time_kw: tuple[float, float], reward: Reward | None) -> None:
    if np.shape(time_kw) != (2,):
        raise ValueError(
            f"time_kw must be a (minimum, maximum) pair, got {time_kw!r}. "
            "For a constant weight, pass reward=PricedReward(time_kw=)"
        )
    check_float("time_kw[0]", time_kw[0], 0)
    check_float("time_kw[1]", time_kw[1])
    if time_kw[0] >= time_kw[1]:
        raise ValueError(f"time_kw must be a (minimum, maximum) pair with minimum < maximum, got {time_kw}")
    if isinstance(reward, PricedReward) and reward.time_kw is not None:
        raise ValueError(f"With time_kw={time_kw}, the reward must have time_kw=None, got {reward.time_kw}")
