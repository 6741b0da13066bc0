"""Aggregate the results of a study over seeds."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

RESAMPLE_COUNT = 5_000
FINISHED_TRUCK_STATUSES = ("ok", "battery alone")

_compute_interquartile_mean = partial(stats.trim_mean, proportiontocut=0.25)


def summarise(
    results: pd.DataFrame, metric: str, by: Sequence[str] = (), *, higher_is_better: bool | None = None
) -> pd.DataFrame:
    """Return the interquartile mean (IQM) of ``metric`` over seeds, with a 95% bootstrap interval, for each group.

    A seed's score is the mean of its rows in the group, since those are not independent. Of ``n`` sorted scores, the
    IQM averages all but the lowest and the highest ``floor(n / 4)``. Agarwal et al. (2021), "Deep Reinforcement
    Learning at the Edge of the Statistical Precipice", recommend it with percentile bootstrap intervals.

    A row is unfinished if ``metric`` is NaN, ``finished`` is False, ``error`` is set, or a truck's ``status`` is
    neither ``"ok"`` nor ``"battery alone"``. Its seed then has no score. Omitting that seed would reward a controller
    for failing on hard cases, so the group's statistics are NaN, unless ``higher_is_better`` ranks the seed last.

    Args:
        results: A table with a ``seed`` column, as `study` returns it.
        metric: The column to summarise.
        by: The columns that define the groups. A failed run counts in every group that its settings match.
        higher_is_better: If given, a seed without a score counts as infinitely bad. The IQM is then finite while at
            most a quarter of the seeds lack a score.

    Returns:
        The columns in ``by``, then ``iqm``, the interval's ``low`` and ``high``, the number of ``seeds`` with a
        score, the number ``missing`` one, and the number of ``unfinished`` rows.

    Raises:
        ValueError: If ``results`` lacks one of the columns.
    """
    group_columns = [by] if isinstance(by, str) else list(by)
    for name in ("seed", metric, *group_columns):
        if name not in results:
            raise ValueError(f"results has no column {name!r}; its columns are {', '.join(map(str, results))}")
    worst_score = np.nan if higher_is_better is None else -np.inf if higher_is_better else np.inf

    rows = []
    for group_labels, group in _iterate_groups(results, group_columns):
        is_unfinished = _find_unfinished_rows(group, metric)
        seeds = group["seed"].to_numpy()
        scores = group[metric].astype(float).groupby(seeds).mean()
        scores.loc[np.unique(seeds[is_unfinished])] = np.nan
        counts = {"seeds": scores.count(), "missing": scores.isna().sum(), "unfinished": is_unfinished.sum()}
        rows.append(group_labels | _estimate_iqm(scores.fillna(worst_score).to_numpy(), worst_score) | counts)
    return pd.DataFrame(rows)


def _iterate_groups(results: pd.DataFrame, columns: list[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yield each group's labels and rows. A failed run has no result columns, so its empty labels match any group."""
    if not columns:
        yield {}, results
        return
    is_failed = _find_failed_rows(results)
    failed_rows = results[is_failed]
    is_assigned = np.zeros(len(failed_rows), bool)
    groups = []
    for key, group in results[~is_failed].groupby(columns, sort=False, dropna=False):
        labels = dict(zip(columns, key, strict=True))
        is_match = np.ones(len(failed_rows), bool)
        for name, label in labels.items():
            is_match &= (failed_rows[name].isna() | failed_rows[name].isin([label])).to_numpy()
        is_assigned |= is_match
        groups.append((labels, pd.concat([group, failed_rows[is_match]])))
    for key, group in failed_rows[~is_assigned].groupby(columns, sort=False, dropna=False):
        groups.append((dict(zip(columns, key, strict=True)), group))
    yield from groups


def _find_failed_rows(results: pd.DataFrame) -> np.ndarray:
    if "error" not in results:
        return np.zeros(len(results), bool)
    return np.array([isinstance(error, str) and error != "" for error in results["error"]], bool)


def _find_unfinished_rows(results: pd.DataFrame, metric: str) -> np.ndarray:
    is_unfinished = results[metric].isna().to_numpy() | _find_failed_rows(results)
    # The mean of ``finished`` itself is the completion rate, which needs the rows where it is False.
    if "finished" in results and metric != "finished":
        is_unfinished |= results["finished"].isin([False]).to_numpy()
    if "status" in results and "gap_to_dp_pct" in results:  # a table from truck.evaluate
        is_unfinished |= ~results["status"].isin(FINISHED_TRUCK_STATUSES).to_numpy()
    return is_unfinished


def _estimate_iqm(scores: np.ndarray, worst_score: float) -> dict[str, float]:
    """Return the IQM and its percentile bootstrap interval, which needs at least two scores."""
    if len(scores) == 0 or np.isnan(scores).any():
        return {"iqm": np.nan, "low": np.nan, "high": np.nan}
    iqm = _compute_interquartile_mean(scores)
    if len(scores) == 1:
        return {"iqm": iqm, "low": np.nan, "high": np.nan}
    # A percentile among infinite resamples interpolates to NaN, with a RuntimeWarning.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        interval = stats.bootstrap(
            (scores,),
            _compute_interquartile_mean,
            n_resamples=RESAMPLE_COUNT,
            vectorized=True,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    low, high = np.where(np.isnan(interval), worst_score, interval)
    return {"iqm": iqm, "low": low, "high": high}
