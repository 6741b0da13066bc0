"""The table that an offline `fit` returns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

UPDATES_PER_ROW = 200


def aggregate_metrics(values: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    """Average per-update metrics over each 200 updates. ``step`` is the number of updates at the row's end."""
    table = pd.DataFrame(values, columns=list(names))
    table["step"] = table.index + 1
    return table.groupby(table.index // UPDATES_PER_ROW).agg({"step": "max"} | dict.fromkeys(names, "mean"))
