"""Set a time-conditioned policy to keep a trip time."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol, Self

from scipy import optimize

from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.evaluation.results import evaluate
from ecodrive.core.controller import Controller
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_float

# Far from the seeds that people evaluate with.
PACING_SEED = 1547 * 2**32
# The search ends at a mean trip time within this fraction of the requested one.
TIME_TOLERANCE = 0.001
RECIPROCAL_TOLERANCE = 0.002
# The search varies 1 / (time_kw + WEIGHT_OFFSET_KW), in which the trip time is nearly linear.
WEIGHT_OFFSET_KW = 15.0


class ConditionedPolicy(Controller, Protocol):
    """What `tune_policy` uses of a `Policy`."""

    spec: Spec

    @property
    def conditioned(self) -> Self | None:
        """The policy that still observes the fixed features, or None if there are none."""

    def fix_features(self, **values: float) -> Self:
        """Return the policy with these features as constants."""


class Pace[P](NamedTuple):
    """The policy that comes closest to a trip time, whether it keeps it, and the range of times that it can keep."""

    policy: P
    is_in_range: bool
    min_time_s: float
    max_time_s: float


def tune_policy[P: ConditionedPolicy](
    policy: P,
    time_s: float,
    corridor: Corridor | None = None,
    bus: Bus | None = None,
    *,
    runs: int = 400,
    **settings: Any,
) -> P:
    """Return ``policy`` with the weight of time at which its mean trip time is ``time_s``.

    Args:
        policy: A policy that was trained with a ``time_kw`` range, such as ``pretrained("bus")``.
        time_s: The mean trip time to keep.
        corridor: The route. The default is ``corridor("both")``.
        bus: The vehicle. The default is the one that the policy was trained on.
        runs: The number of runs that estimate the mean. They have a seed of their own.
        **settings: ``v2i_loss`` and ``features``, as in `evaluate`.

    Returns:
        A policy with the chosen weight in ``fixed_features["time_kw"]``.

    Raises:
        ValueError: If the policy is not conditioned on ``time_kw``, does not finish a run, or cannot keep ``time_s``
            with any weight of its training range.
    """
    check_float("time_s", time_s, 0)

    def measure_time_s(candidate: P) -> float:
        results = evaluate({"policy": candidate}, runs, seed=PACING_SEED, corridor=corridor, bus=bus, **settings)
        if not results.finished.all():
            raise ValueError(f"The policy does not finish {(~results.finished).sum()} of {runs} runs on {corridor!r}")
        return float(results.time_s.mean())

    pace = find_closest_pace(policy, time_s, measure_time_s)
    if not pace.is_in_range:
        raise ValueError(
            f"time_s must be between {pace.min_time_s:.1f} and {pace.max_time_s:.1f}, the policy's mean trip times at "
            f"its highest and lowest time_kw, got {time_s:g}"
        )
    return pace.policy


def find_closest_pace[P: ConditionedPolicy](policy: P, time_s: float, measure_time_s: Callable[[P], float]) -> Pace[P]:
    """Search the policy's training range for the weight at which ``measure_time_s`` is closest to ``time_s``.

    Raises:
        ValueError: If the policy is not conditioned on ``time_kw``.
    """

    def fix_weight(reciprocal: float) -> P:
        return policy.fix_features(time_kw=round(1 / reciprocal - WEIGHT_OFFSET_KW, 3))

    @cache
    def measure_cached_time_s(reciprocal: float) -> float:
        return measure_time_s(fix_weight(reciprocal))

    def compute_time_error(reciprocal: float) -> float:
        relative_error = 1 - time_s / measure_cached_time_s(reciprocal)
        return relative_error if abs(relative_error) > TIME_TOLERANCE else 0.0

    min_kw, max_kw = _get_time_range_kw(policy)
    fastest = 1 / (max_kw + WEIGHT_OFFSET_KW)
    slowest = 1 / (min_kw + WEIGHT_OFFSET_KW)
    is_in_range = compute_time_error(fastest) * compute_time_error(slowest) <= 0
    if is_in_range:
        reciprocal = optimize.brentq(compute_time_error, fastest, slowest, rtol=RECIPROCAL_TOLERANCE)
    else:
        reciprocal = min(fastest, slowest, key=lambda end: abs(compute_time_error(end)))
    return Pace(fix_weight(reciprocal), is_in_range, measure_cached_time_s(fastest), measure_cached_time_s(slowest))


def _get_time_range_kw(policy: ConditionedPolicy) -> tuple[float, float]:
    """Return the weights that ``policy`` was trained with, which its scaling maps to ±1."""
    spec = getattr(getattr(policy, "conditioned", None) or policy, "spec", None)
    if spec is None or "time_kw" not in spec.features:
        raise ValueError(
            f"policy must be conditioned on time_kw, got {policy!r:.100}. Train it in an env with time_kw=(0, 140)"
        )
    column = spec.features.index("time_kw")
    return spec.centers[column] - spec.scales[column], spec.centers[column] + spec.scales[column]
