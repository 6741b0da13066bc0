"""Running statistics of a training run, and the rows of its learning curve."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ecodrive.core.extras import import_extra
from ecodrive.core.rollout import Transition
from ecodrive.core.serialization import PathLike
from ecodrive.rl.agent import Metrics
from ecodrive.rl.arrays import to_float_array

type Row = dict[str, float]


class MetricsLogger:
    """Averages rewards and an agent's metrics between two rows.

    Args:
        num_envs: The size of the vector env.
        metric_names: The columns of the arrays that the agent's ``update`` returns, if it returns arrays.
    """

    def __init__(self, num_envs: int, metric_names: Sequence[str] = ()) -> None:
        self.rows: list[Row] = []
        self._metric_names = tuple(metric_names)
        self._start_time = time.perf_counter()
        self._running_returns = np.zeros(num_envs)
        self._episode_returns: list[float] = []
        self._step_count = 0
        self._reward_sum = 0.0
        self._metric_arrays: list[np.ndarray] = []
        # The sum and the count of each metric's values since the last row.
        self._metric_totals: dict[str, list[float]] = {name: [0.0, 0] for name in metric_names}

    def add_transition(self, transition: Transition) -> int:
        """Record one step of all envs, and return its number of valid transitions."""
        valid_count = int(np.count_nonzero(transition.valid))
        self._step_count += valid_count
        self._reward_sum += float(transition.rewards.sum())
        self._running_returns += transition.rewards
        if transition.done.any():
            self._episode_returns.extend(self._running_returns[transition.done].tolist())
            self._running_returns[transition.done] = 0
        return valid_count

    def add_metrics(self, metrics: Metrics) -> None:
        """Record what the agent's ``update`` returned."""
        if isinstance(metrics, Mapping):
            for name, values in metrics.items():
                self._add_values(name, to_float_array(values))
        elif isinstance(metrics, np.ndarray) and metrics.shape[1:] == (len(self._metric_names),):
            self._metric_arrays.append(metrics)
        elif metrics is not None:
            raise TypeError(f"update must return a mapping from metric names to numbers, got {metrics!r}")

    def close_row(self, step: int, update_count: int) -> Row:
        """Append and return the means since the last row. A mean of nothing is NaN."""
        self._accumulate_arrays()
        row = {
            "step": step,
            "updates": update_count,
            "seconds": time.perf_counter() - self._start_time,
            "episodes": len(self._episode_returns),
            "episode_return": float(np.mean(self._episode_returns)) if self._episode_returns else math.nan,
            "step_reward": self._reward_sum / (self._step_count or math.nan),
        }
        for name, (total, count) in self._metric_totals.items():
            row[f"agent_{name}" if name in row else name] = total / (count or math.nan)
        self.rows.append(row)
        self._episode_returns = []
        self._step_count = 0
        self._reward_sum = 0.0
        self._metric_totals = {name: [0.0, 0] for name in self._metric_totals}
        return row

    def state_dict(self) -> dict[str, Any]:
        """Return the closed rows and the sums of the open one."""
        self._accumulate_arrays()
        return {
            "rows": self.rows,
            "seconds": time.perf_counter() - self._start_time,
            "running_returns": self._running_returns,
            "episode_returns": self._episode_returns,
            "step_count": self._step_count,
            "reward_sum": self._reward_sum,
            "metric_totals": self._metric_totals,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self.rows = state["rows"]
        self._start_time = time.perf_counter() - state["seconds"]
        self._running_returns = state["running_returns"]
        self._episode_returns = state["episode_returns"]
        self._step_count = state["step_count"]
        self._reward_sum = state["reward_sum"]
        self._metric_totals |= state["metric_totals"]

    def _accumulate_arrays(self) -> None:
        if self._metric_arrays:
            for name, values in zip(self._metric_names, np.concatenate(self._metric_arrays).T, strict=True):
                # NaN marks a metric that an update did not compute.
                self._add_values(name, values[~np.isnan(values)])
            self._metric_arrays = []

    def _add_values(self, name: str, values: np.ndarray) -> None:
        totals = self._metric_totals.setdefault(name, [0.0, 0])
        totals[0] += float(values.sum())
        totals[1] += values.size


@contextmanager
def open_tensorboard(directory: PathLike) -> Iterator[Callable[[Any, Row], None]]:
    """Yield a training callback that writes each row's finite values as TensorBoard scalars."""
    writer = import_extra("torch.utils.tensorboard", "tensorboard").SummaryWriter(str(directory))

    def write_row(agent: Any, row: Row) -> None:
        for name, value in row.items():
            if name != "step" and math.isfinite(value):
                writer.add_scalar(name, value, row["step"])

    with writer:
        yield write_row
