"""The record of what `read_logs` used, ignored, dropped and flagged."""

import json

import numpy as np
import pandas as pd

REPORT_ATTRIBUTE = "reading_report"


class ReadingReport:
    """Collects the rows of `reading_report`."""

    def __init__(self) -> None:
        self.entries: list[tuple[str, str, int]] = []

    def add(self, log_name: str, description: str, row_count: int) -> None:
        """Record one entry."""
        self.entries.append((log_name, description, row_count))

    def note_rows(self, log_name: str, description: str, mask: np.ndarray | pd.Series) -> None:
        """Record how many rows ``mask`` selects, if any."""
        if mask.any():
            self.add(log_name, description, int(mask.sum()))

    def attach_to(self, logs: pd.DataFrame) -> None:
        """Store the entries in ``logs.attrs`` as one string, since pandas deep-copies attrs in every operation."""
        logs.attrs[REPORT_ATTRIBUTE] = json.dumps(self.entries)


def reading_report(logs: pd.DataFrame) -> pd.DataFrame:
    """List the columns that `read_logs` used and ignored, and the rows that it dropped, emptied or flagged.

    Args:
        logs: A result of `read_logs`.

    Returns:
        One row per entry: the ``log``, ``what`` was done, and the number of ``rows`` affected.
    """
    return pd.DataFrame(json.loads(logs.attrs.get(REPORT_ATTRIBUTE, "[]")), columns=["log", "what", "rows"])
