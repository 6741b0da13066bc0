"""Statistics over paired runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

DEFAULT_METRICS = ("energy_kwh", "time_s", "rms_jerk_mps3")


def compare(results: pd.DataFrame, baseline: str, metrics: Sequence[str] = DEFAULT_METRICS) -> pd.DataFrame:
    """Compare each controller with a baseline on the same runs.

    An unfinished run makes its controller's energy and time NaN, since omitting it would favour that controller.

    Args:
        results: A table from one call of `evaluate`.
        baseline: The name of the reference controller.
        metrics: The columns to compare.

    Returns:
        One row per controller and metric: the mean with its standard error and 95% confidence interval, the change of
            the mean in percent with its 95% confidence interval, and the p-value of a two-sided paired t-test.

    Raises:
        ValueError: If ``baseline`` is not in ``results``, or a controller has the same run twice.
    """
    names = list(results.controller.unique())
    if baseline not in names:
        raise ValueError(f"baseline must be one of {', '.join(map(str, names))}, got {baseline!r}")
    if results.duplicated(["controller", "run"]).any():
        raise ValueError("results has the same controller and run twice; compare one call of evaluate at a time")
    tables = {metric: results.pivot(index="run", columns="controller", values=metric) for metric in metrics}
    rows = []
    for name in names:
        for metric, table in tables.items():
            statistics = _compute_paired_statistics(table[name].to_numpy(float), table[baseline].to_numpy(float))
            rows.append({"controller": name, "metric": metric} | statistics)
    return pd.DataFrame(rows)


def _compute_paired_statistics(values: np.ndarray, baseline_values: np.ndarray) -> dict[str, float]:
    degrees_of_freedom = len(values) - 1
    t_quantile = stats.t.ppf(0.975, degrees_of_freedom)
    standard_error = _compute_standard_error(values)
    differences = values - baseline_values
    difference_error = _compute_standard_error(differences)
    with np.errstate(divide="ignore", invalid="ignore"):
        change_pct = differences.mean() * 100 / baseline_values.mean()
        change_error_pct = difference_error * 100 / baseline_values.mean()
        t_statistic = abs(differences.mean()) / difference_error
    return {
        "mean": values.mean(),
        "standard_error": standard_error,
        "low": values.mean() - t_quantile * standard_error,
        "high": values.mean() + t_quantile * standard_error,
        "change_pct": change_pct,
        "change_low_pct": change_pct - t_quantile * change_error_pct,
        "change_high_pct": change_pct + t_quantile * change_error_pct,
        "p_value": 2 * stats.t.sf(t_statistic, degrees_of_freedom),
    }


def _compute_standard_error(values: np.ndarray) -> np.float64:
    return values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.float64(np.nan)
