"""Separate the recordings in a table whose time runs backwards."""

import numpy as np
import pandas as pd

from ecodrive.bus.readers.log_report import ReadingReport

MIN_MEDIAN_RUN_LENGTH = 3  # shorter runs of increasing time mean that the rows are in no order
MIN_OVERLAPPING_ROWS = 5
MAX_OVERLAP_STEP_FRACTION = 0.75  # of the sampling interval; closer rows of different runs overlap


def split_recordings(rows: pd.DataFrame, log_name: str, report: ReadingReport) -> list[pd.DataFrame]:
    """Return the recordings of one vehicle, each sorted by time.

    Where time runs backwards, the following rows are either late packets, which fill a gap or repeat earlier rows,
    or another recording, which covers the same period with other values. Only the latter starts a new log.

    Args:
        rows: Channels with a valid ``time_s``, indexed by row number.
        log_name: The name under which to report.
        report: Receives the splits and the number of sorted rows.
    """
    steps_s = np.diff(rows.time_s)
    if not (steps_s < 0).any():
        return [rows]
    if (steps_s < 0).sum() > (steps_s > 0).sum():
        report.add(log_name, "reversed: the latest row came first", len(rows))
        rows = rows.iloc[::-1]
        steps_s = np.diff(rows.time_s)

    run_starts = np.append(0, np.flatnonzero(steps_s < 0) + 1)
    split_indices = run_starts[_find_overlapping_runs(rows, run_starts)]
    recordings = []
    for start, end in zip([0, *split_indices], [*split_indices, len(rows)], strict=True):
        recording = rows.iloc[start:end]
        if start > 0:
            report.add(log_name, f"split: time restarts at row {rows.index[start]}", len(recording))
        report.note_rows(log_name, "sorted: time ran backwards", np.diff(recording.time_s) < 0)
        recordings.append(recording.sort_values("time_s", kind="stable"))
    return recordings


def _find_overlapping_runs(rows: pd.DataFrame, run_starts: np.ndarray) -> np.ndarray:
    """Mark each run of increasing time whose samples fall between those of an earlier run."""
    run_lengths = np.diff(run_starts, append=len(rows))
    steps_s = np.diff(rows.time_s)
    length_by_row = np.repeat(run_lengths, run_lengths)
    if len(run_starts) < 2 or np.median(length_by_row) <= MIN_MEDIAN_RUN_LENGTH:
        return np.zeros(len(run_starts), bool)

    samples = rows[["time_s", "speed_mps", "power_kw"]].assign(run=np.repeat(np.arange(len(run_starts)), run_lengths))
    samples = samples.drop_duplicates(["time_s", "speed_mps", "power_kw"]).sort_values("time_s", kind="stable")
    runs = samples.run.to_numpy()
    is_close = np.diff(samples.time_s) < MAX_OVERLAP_STEP_FRACTION * np.median(steps_s[steps_s > 0])
    is_overlap = is_close & (runs[:-1] != runs[1:])
    overlap_counts = np.bincount(np.maximum(runs[:-1], runs[1:])[is_overlap], minlength=len(run_starts))
    return (overlap_counts >= MIN_OVERLAPPING_ROWS) & (run_lengths >= MIN_OVERLAPPING_ROWS)
