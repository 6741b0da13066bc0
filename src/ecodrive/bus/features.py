"""The built-in features. A bus with a route map, a front sensor and a V2I receiver can know each of them."""

import numpy as np

from ecodrive.sim.features import Feature, Quantities

PAPER_FEATURES = (
    "speed_mps",
    "acceleration_mps2",
    "stop_distance_m",
    "remaining_m",
    "speed_limit_mps",
    "leader_distance_m",
    "leader_speed_mps",
    "docking",
    "remaining_ratio",
    "signal_distance_m",
    "signal_green",
    "signal_phase",
    "signal_switch_s",
)
"""The 13 observations of the bus paper."""

DEFAULT_FEATURES = (
    "speed_mps",
    "acceleration_mps2",
    "speed_limit_mps",
    "headroom",
    "limit_braking_mps2",
    "grade",
    "passengers",
    "stop_distance_m",
    "stop_nearness",
    "stop_braking_mps2",
    "finish_nearness",
    "signal_distance_m",
    "signal_nearness",
    "signal_braking_mps2",
    "signal_known",
    "green_in_s",
    "green_for_s",
    "arrival_wait_s",
    "arrival_margin_s",
    "advised_speed_mps",
    "above_advice",
    "lateness_if_3s_early",
    "lateness_if_3s_late",
    "lateness_if_8s_late",
    "lateness_if_16s_late",
    "lateness_if_30s_late",
    "leader_nearness",
    "leader_braking_mps2",
    "leader_speed_mps",
    "halt_distance_m",
)
"""The env's default observation columns."""

MAX_REQUIRED_BRAKING_MPS2 = 3.5


def _compute_proximity(distance_m: np.ndarray, half_value_m: float) -> np.ndarray:
    """Return a bounded encoding of a distance that resolves short distances best: 1 at 0, 0.5 at ``half_value_m``."""
    return half_value_m / (half_value_m + distance_m)


def _compute_required_braking_mps2(squared_speed_excess: np.ndarray, distance_m: np.ndarray) -> np.ndarray:
    """Return the constant deceleration ``(v^2 - v_target^2) / (2 d)``, clipped."""
    return np.clip(squared_speed_excess / (2 * distance_m + 0.01), 0, MAX_REQUIRED_BRAKING_MPS2)


def _compute_headroom(quantities: Quantities) -> np.ndarray:
    return np.tanh((quantities.speed_limit_mps - quantities.speed_mps) / 2)


def _compute_above_advice(quantities: Quantities) -> np.ndarray:
    return np.tanh((quantities.speed_mps - quantities.advised_speed_mps) / 3)


def _compute_stop_nearness(quantities: Quantities) -> np.ndarray:
    return _compute_proximity(quantities.stop_distance_m, 30)


def _compute_signal_nearness(quantities: Quantities) -> np.ndarray:
    return _compute_proximity(quantities.signal_distance_m, 30)


def _compute_leader_nearness(quantities: Quantities) -> np.ndarray:
    return _compute_proximity(quantities.leader_distance_m, 20)


def _compute_finish_nearness(quantities: Quantities) -> np.ndarray:
    return _compute_proximity(quantities.remaining_m, 100)


def _compute_stop_braking_mps2(quantities: Quantities) -> np.ndarray:
    return _compute_required_braking_mps2(quantities.speed_mps**2, quantities.stop_distance_m)


def _compute_signal_braking_mps2(quantities: Quantities) -> np.ndarray:
    return _compute_required_braking_mps2(quantities.speed_mps**2, quantities.signal_distance_m)


def _compute_leader_braking_mps2(quantities: Quantities) -> np.ndarray:
    squared_speed_excess = quantities.speed_mps**2 - quantities.leader_speed_mps**2
    return _compute_required_braking_mps2(squared_speed_excess, quantities.leader_distance_m)


BUILT_IN_FEATURES = {
    feature.name: feature
    for feature in (
        # The bus and the road.
        Feature("speed_mps", center=8, scale=5),
        Feature("acceleration_mps2"),
        Feature("passengers", center=25, scale=50),
        Feature("grade", scale=0.03),
        Feature("speed_limit_mps", center=14, scale=4),
        Feature("headroom", _compute_headroom, center=0.5, scale=0.5),
        Feature("limit_braking_mps2"),
        Feature("remaining_m", center=800, scale=800),
        Feature("remaining_ratio", center=0.5, scale=0.5),
        Feature("finish_nearness", _compute_finish_nearness, center=0.2, scale=0.25),
        Feature("halt_distance_m", center=300, scale=300),
        # The next stop.
        Feature("stop_distance_m", center=300, scale=300),
        Feature("stop_nearness", _compute_stop_nearness, center=0.2, scale=0.25),
        Feature("stop_braking_mps2", _compute_stop_braking_mps2, center=0.3, scale=0.6),
        Feature("docking", center=0.5, scale=0.5),
        # The leader.
        Feature("leader_distance_m", center=75, scale=75),
        Feature("leader_speed_mps", center=8, scale=5),
        Feature("leader_nearness", _compute_leader_nearness, center=0.2, scale=0.25),
        Feature("leader_braking_mps2", _compute_leader_braking_mps2),
        # The next signal.
        Feature("signal_distance_m", center=300, scale=300),
        Feature("signal_nearness", _compute_signal_nearness, center=0.2, scale=0.25),
        Feature("signal_braking_mps2", _compute_signal_braking_mps2, center=0.5),
        Feature("signal_known", center=0.5, scale=0.5),
        Feature("signal_age_s", center=15, scale=20),
        Feature("signal_green", center=0.5, scale=0.5),
        Feature("signal_phase", center=1),
        Feature("signal_switch_s", center=15, scale=20),
        Feature("green_in_s", center=15, scale=20),
        Feature("green_for_s", center=15, scale=20),
        # The arrival prediction.
        Feature("arrival_wait_s", scale=20),
        Feature("arrival_margin_s", center=30, scale=20),
        Feature("advised_speed_mps", center=8, scale=5),
        Feature("above_advice", _compute_above_advice),
        Feature("lateness_if_3s_early", center=-3, scale=8),
        Feature("lateness_if_3s_late", center=3, scale=8),
        Feature("lateness_if_8s_late", center=8, scale=10),
        Feature("lateness_if_16s_late", center=16, scale=15),
        Feature("lateness_if_30s_late", center=30, scale=20),
    )
}
