"""Rule-based drivers. They see the current signal phases, and act in every tick when evaluated.

A driver whose ``acceleration_mps2`` or ``braking_mps2`` exceeds the bus's comfort limit plans with that limit.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from ecodrive.bus.baselines.coasting_kernels import compute_coasting_actions
from ecodrive.bus.baselines.driver_kernels import compute_idm_actions, compute_krauss_actions
from ecodrive.bus.baselines.records import (
    ADVISORY_MODEL,
    COASTING_MODEL,
    COASTING_PLAN_DTYPE,
    DRIVER_DTYPE,
    IDM_MODEL,
    KRAUSS_MODEL,
    DriverRecord,
)
from ecodrive.bus.config import Bus
from ecodrive.bus.env import BusVectorEnv
from ecodrive.bus.physics.car_following import CarFollowingParams
from ecodrive.bus.physics.constants import TICK_S
from ecodrive.core.controller import ActionFunction
from ecodrive.core.validation import check_non_negative, check_range
from ecodrive.core.wrappers import AnyEnv
from ecodrive.sim.records import get_field_names
from ecodrive.sim.single_env import get_simulated_env

type Driver = Krauss | Advisory | IDM | Coasting


@dataclass(frozen=True)
class _CarFollowingDriver:
    interval_s: ClassVar[float] = TICK_S
    reads_observations: ClassVar[bool] = False
    model: ClassVar[int]

    acceleration_mps2: float = 2.0
    braking_mps2: float = 3.0
    headway_s: float = 1.2
    min_gap_m: float = 2.0
    speed_factor: float = 1.0

    def __post_init__(self) -> None:
        check_range(self, 0.1, 3, "acceleration_mps2", "braking_mps2")
        check_range(self, TICK_S, 10, "headway_s", "min_gap_m")
        check_range(self, 0.1, 1, "speed_factor")


@dataclass(frozen=True)
class Krauss(_CarFollowingDriver):
    """The Krauss model, SUMO's default driver, under the motor's power limit.

    The defaults are the simulation parameters of the bus paper (its Table 5). With ``backend="sumo"``, SUMO's own
    implementation drives.

    Attributes:
        acceleration_mps2: The maximum acceleration.
        braking_mps2: The planned deceleration.
        headway_s: The time headway.
        min_gap_m: The standstill gap.
        speed_factor: The desired speed as a fraction of the speed limit.
        sigma: The driver imperfection, from 0 to 1.
        glosa: Adds SUMO's green light optimal speed advisory (GLOSA) device. It needs ``backend="sumo"``.
    """

    model: ClassVar[int] = KRAUSS_MODEL

    sigma: float = 0.15
    glosa: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, 0, 1, "sigma")

    @classmethod
    def gentle(cls) -> Krauss:
        """Return the most efficient Krauss driver that is about 2% slower, from ``benchmarks/bus_tune.py``."""
        return cls(acceleration_mps2=3.0, braking_mps2=1.22, speed_factor=0.91, sigma=0.0)

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return the action function for the bus env ``envs``."""
        simulator = get_simulated_env(envs, BusVectorEnv).simulator
        (record,) = build_driver_records([self], simulator.vehicle)
        params = CarFollowingParams(*(float(record[name]) for name in CarFollowingParams._fields))
        simulator.attach_krauss_driver(params, self.glosa)
        return _make_krauss_action_function(self, envs)


@dataclass(frozen=True)
class Advisory(_CarFollowingDriver):
    """A green light optimal speed advisory (GLOSA): a Krauss driver that reaches the next signal just after green.

    It has the same SPaT data as the default agent. The defaults are tuned by ``benchmarks/bus_tune.py``.

    Attributes:
        acceleration_mps2: The maximum acceleration.
        braking_mps2: The planned deceleration.
        headway_s: The time headway.
        min_gap_m: The standstill gap.
        speed_factor: The desired speed as a fraction of the speed limit.
        easing_mps2: The deceleration to the advised speed.
        least_mps: The minimum advised speed.
        through_stops: Whether the advice also applies to a signal beyond the next stop.
    """

    model: ClassVar[int] = ADVISORY_MODEL

    acceleration_mps2: float = 3.0
    braking_mps2: float = 1.2
    speed_factor: float = 0.95
    easing_mps2: float = 0.1
    least_mps: float = 2.5
    through_stops: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, 0.01, 3, "easing_mps2")
        check_range(self, 0.5, 36, "least_mps")

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return the action function for the bus env ``envs``."""
        return _make_krauss_action_function(self, envs)


@dataclass(frozen=True)
class IDM(_CarFollowingDriver):
    """The Intelligent Driver Model (Treiber, Hennecke and Helbing, 2000), with stops and red signals as obstacles.

    ```text
    acceleration = a * (1 - (v / v0)^4 - (s* / s)^2)
    s* = s0 + max(v * T + v * dv / (2 * sqrt(a * b)), 0)
    ```

    Attributes:
        acceleration_mps2: The maximum acceleration ``a``.
        braking_mps2: The comfortable deceleration ``b``.
        headway_s: The time headway ``T``. It is 0 for a fixed obstacle.
        min_gap_m: The standstill gap ``s0``. It is 0 for a fixed obstacle.
        speed_factor: The desired speed ``v0`` as a fraction of the speed limit.
    """

    model: ClassVar[int] = IDM_MODEL

    braking_mps2: float = 2.0

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return the action function for the bus env ``envs``."""
        simulator = get_simulated_env(envs, BusVectorEnv).simulator
        records = build_driver_records([self], simulator.vehicle)

        def compute_actions(observations: np.ndarray, rewards: np.ndarray, first: np.ndarray) -> np.ndarray:
            return compute_idm_actions(simulator.tables, simulator.state, records)

        return compute_actions


@dataclass(frozen=True)
class Coasting(_CarFollowingDriver):
    """A driver that accelerates, cruises, coasts at zero motor force, and brakes within the regeneration limit.

    That sequence minimises ``energy + time_kw * time`` between two stops. From the speed ``v``, it coasts to the
    speed ``w`` and then brakes:

    ```text
    1 / w = 1 / v + resistance * (1 / drive_efficiency - regen_efficiency) / (time_kw + auxiliary_kw)
    ```

    With ``advisory``, it uses the SPaT messages of up to three signals. It spends the time that it would wait at a red
    on slower driving, also before intermediate stops, and does not coast if it might then miss a green.

    Attributes:
        acceleration_mps2: The maximum acceleration.
        braking_mps2: The maximum deceleration.
        headway_s: The time headway.
        min_gap_m: The standstill gap.
        speed_factor: The cruise speed as a fraction of the speed limit.
        time_kw: The weight of time, in addition to the auxiliary load. A lower one gives longer coasts.
        advisory: Whether it uses signal timings. Otherwise it only sees the current phase, within 150 m.
        min_speed_mps: It does not coast or slow for a green below this speed.
        approach_speed_mps: The speed that it aims to have when a green starts. Above it, it coasts toward a red.
        red_braking_mps2: The deceleration toward a red whose timing it does not know.
        green_margin_s: It aims at this long after the announced start of a green.
        early_dwell_sigmas: It slows for a red beyond a stop only as far as it would be early with dwells this many
            standard deviations above their medians.
        late_dwell_sigmas: It hurries if it would arrive within this many standard deviations of the end of a green.
    """

    model: ClassVar[int] = COASTING_MODEL

    acceleration_mps2: float = 3.0
    _: KW_ONLY
    time_kw: float = 60.0
    advisory: bool = True
    min_speed_mps: float = 3.0
    approach_speed_mps: float = 5.0
    red_braking_mps2: float = 0.7
    green_margin_s: float = 0.0
    early_dwell_sigmas: float = 0.0
    late_dwell_sigmas: float = 0.6

    def __post_init__(self) -> None:
        super().__post_init__()
        check_non_negative(self, "time_kw")
        check_range(self, 0.5, 36, "min_speed_mps", "approach_speed_mps")
        check_range(self, 0.01, 3, "red_braking_mps2")
        check_range(self, -10, 30, "green_margin_s")
        check_range(self, -3, 3, "early_dwell_sigmas")
        check_range(self, 0, 3, "late_dwell_sigmas")

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return the action function for the bus env ``envs``."""
        simulator = get_simulated_env(envs, BusVectorEnv).simulator
        records = build_driver_records([self], simulator.vehicle)
        plans = np.zeros(len(simulator.state), COASTING_PLAN_DTYPE)

        def compute_actions(observations: np.ndarray, rewards: np.ndarray, first: np.ndarray) -> np.ndarray:
            plans["expiry_tick"][first] = 0
            return compute_coasting_actions(simulator.tables, simulator.state, records, plans, simulator.interval_s)

        return compute_actions


def build_driver_records(drivers: Sequence[Driver], bus: Bus) -> np.ndarray:
    """Return one `DriverRecord` row per driver, within the comfort limits of ``bus``."""
    records = np.zeros(len(drivers), DRIVER_DTYPE)
    for name in get_field_names(DriverRecord):
        records[name] = [getattr(driver, name, 0) for driver in drivers]
    records["acceleration_mps2"] = records["acceleration_mps2"].clip(max=bus.max_acceleration_mps2)
    records["braking_mps2"] = records["braking_mps2"].clip(max=bus.service_braking_mps2)
    return records


def _make_krauss_action_function(driver: Krauss | Advisory, envs: AnyEnv) -> ActionFunction:
    simulator = get_simulated_env(envs, BusVectorEnv).simulator
    records = build_driver_records([driver], simulator.vehicle)

    def compute_actions(observations: np.ndarray, rewards: np.ndarray, first: np.ndarray) -> np.ndarray:
        return compute_krauss_actions(simulator.tables, simulator.state, records, simulator.interval_s)

    return compute_actions
