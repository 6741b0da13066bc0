"""``ecodrive/Truck-v0``: choose the engine's speed and torque once a second."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ecodrive.core.validation import check_int
from ecodrive.sim.features import Feature, Reward
from ecodrive.sim.single_env import SingleEnv
from ecodrive.sim.vector_env import MAX_NUM_ENVS, SimulatedVectorEnv
from ecodrive.truck.config import Forward, Truck, get_default_truck
from ecodrive.truck.cycles import Cycle
from ecodrive.truck.episode_sampling import (
    DEFAULT_INITIAL_SOC,
    DEFAULT_TARGET_SOC,
    EpisodeSettings,
    PreviewKind,
    validate_cycles,
)
from ecodrive.truck.features import check_no_preview_features, get_default_features, make_built_in_features
from ecodrive.truck.rewards import PricedReward
from ecodrive.truck.simulator import ForwardSimulator, QuasiStaticSimulator, TruckSimulator
from ecodrive.truck.synthetic import get_training_cycles


class TruckVectorEnv(SimulatedVectorEnv[TruckSimulator]):
    """Energy management of a series-hybrid truck, in several envs at once.

    The first action is the engine's speed: off up to -0.4, idle up to 0, and maximum at 1. The second is its torque,
    from the minimum at -1 to full load at 1. At an episode's end, ``info`` has its ``fuel_g`` and ``final_soc``.

    Args:
        num_envs: The number of envs.
        truck: The vehicle. The default is ``Truck()``.
        cycles: Each episode draws one of these. The default is 48 synthetic trips of 1 to 3 hours.
        laps: The minimum and the maximum number of times that the cycle is repeated.
        demand_scale: The range of a random factor on the power demand. The default is 0.7 to 1.2, and extends up to
            2.5 for a truck whose engine the trips would otherwise never load fully.
        initial_soc: The SOC at the trip's start, or several to draw from.
        target_soc: The SOC at which the trip should end. If it equals ``initial_soc``, operation is charge-sustaining.
        slice_s: Episodes are slices of this length from anywhere in a trip, and start at a plausible random SOC.
            None drives whole trips.
        stated_length: The trip length that the controller is told, as a multiple of the true length. Several
            values are assigned to the trips in turn.
        in_order: Env ``i`` always drives trip ``i`` modulo the number of trips, instead of drawing one.
        preview: What controllers know of the road ahead. ``"map"`` is a navigation system's forecast: grades, zones
            and chargers, with speeds averaged over 500 m and seeded errors. ``"exact"`` is the true future demand,
            which no real vehicle has. None is no preview.
        forecast_seed: Determines the speed errors of the map preview.
        features: The observation columns, as built-in names and `Feature` objects. The default is
            `DEFAULT_FEATURES`, followed by `PREVIEW_FEATURES` if there is a preview.
        reward: A function of the quantities. The default is ``PricedReward()``.
        forward: The settings of the forward simulator. None selects the quasi-static simulator.
        max_episode_steps: Episodes are truncated after this many steps. None sets no limit.
        render_mode: Accepted for Gymnasium. The truck has no rendering.

    Raises:
        TypeError: If ``cycles`` is empty or holds anything but `Cycle` objects.
        ValueError: If an argument is out of range, or a feature is unknown or needs a preview.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        truck: Truck | None = None,
        cycles: Sequence[Cycle] | None = None,
        laps: tuple[int, int] = (1, 1),
        demand_scale: tuple[float, float] | None = None,
        initial_soc: float | Sequence[float] = DEFAULT_INITIAL_SOC,
        target_soc: float = DEFAULT_TARGET_SOC,
        slice_s: int | None = 600,
        stated_length: float | Sequence[float] = 1.0,
        in_order: bool = False,
        preview: PreviewKind | None = None,
        forecast_seed: int = 0,
        features: Sequence[str | Feature] | None = None,
        reward: Reward | None = None,
        forward: Forward | None = None,
        max_episode_steps: int | None = None,
        render_mode: None = None,
    ) -> None:
        check_int("num_envs", num_envs, 1, MAX_NUM_ENVS)
        truck = truck or get_default_truck()
        settings = EpisodeSettings(
            cycles=get_training_cycles() if cycles is None else validate_cycles(cycles),
            laps=laps,
            demand_scale=demand_scale,
            initial_soc=tuple(np.ravel(initial_soc).tolist()),
            target_soc=target_soc,
            slice_s=slice_s,
            stated_length=stated_length,
            in_order=in_order,
            preview=preview,
            forecast_seed=forecast_seed,
        )
        simulator: TruckSimulator
        if forward is None:
            simulator = QuasiStaticSimulator(num_envs, truck, settings)
        else:
            simulator = ForwardSimulator(num_envs, truck, settings, forward)
        reward = PricedReward() if reward is None else reward
        features = get_default_features(preview) if features is None else features
        if preview is None:
            check_no_preview_features(features)
        super().__init__(simulator, features, make_built_in_features(truck), reward, max_episode_steps)

    @property
    def truck(self) -> Truck:
        """The vehicle."""
        return self.simulator.vehicle


class TruckEnv(SingleEnv):
    """Energy management of one series-hybrid truck.

    Args:
        **settings: The keyword arguments of `TruckVectorEnv`.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(TruckVectorEnv(1, **settings))
