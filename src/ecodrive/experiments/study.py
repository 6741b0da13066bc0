"""Run a function over a grid of settings and seeds, on any executor."""

import re
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import ExitStack, closing
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ecodrive.core.fingerprint import FingerprintError, compute_fingerprint
from ecodrive.core.serialization import PathLike
from ecodrive.experiments.cache import RunCache, build_results_table, get_function_name
from ecodrive.experiments.dependencies import Dependencies, compute_installation_digest, find_dependencies
from ecodrive.experiments.executor import LocalProcesses
from ecodrive.experiments.task import RunFunction, RunResult, RunTask

RESERVED_NAMES = ("seed", "error")

# Runs in this process may mutate what their function refers to, such as a module-level env. That is not an edit, so
# the fingerprint after a study maps to the one before it. A grid value's entry applies to that object alone, and
# holds a reference to it, so that its id is not reused.
_fingerprints_before_runs: dict[tuple[int | None, str], tuple[str, object]] = {}


class _Input(NamedTuple):
    """The function of a study or one value of a setting.

    Attributes:
        name: What messages call it.
        value: The function or the value.
        object_id: The ``id`` of a setting's value. None for the function.
        dependencies: Those of the value in its current state.
        fingerprint: Its part of a cache key, which excludes mutations by earlier runs.
        error: Why ``dependencies`` and ``fingerprint`` are None, if they are.
    """

    name: str
    value: Any
    object_id: int | None
    dependencies: Dependencies | None = None
    fingerprint: str | None = None
    error: FingerprintError | None = None


class _Run(NamedTuple):
    """One combination of settings and seed. Its cache ``key`` is None if one of its inputs has no fingerprint."""

    task: RunTask
    labels: dict[str, Any]
    key: str | None
    function_fingerprint: str


def study(
    run: RunFunction,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    seeds: Iterable[int] = range(3),
    folder: PathLike | None = None,
    executor: Executor | None = None,
    progress: bool = True,
    adopt_version_1: bool = False,
) -> pd.DataFrame:
    """Call ``run(seed=..., **settings)`` for each seed and each combination of settings in ``grid``.

    Args:
        run: Computes one run, and returns a number, a mapping or a DataFrame. It must derive all randomness from
            ``seed``, and must not depend on state that an earlier run leaves behind.
        grid: The values of each keyword: numbers, strings, or any other objects, such as `FFN`.
        seeds: The seeds.
        folder: The cache directory. A later call reuses a run if its code, the values that the code refers to, its
            settings, its input files and ecodrive are unchanged. Where that cannot be established, runs are
            recomputed, with a warning that names the cause.
        executor: `LocalProcesses` by default. For a Dask cluster, pass ``client.get_executor()``.
        progress: Whether to show a progress bar.
        adopt_version_1: Declares that ``run`` computed the runs that ``folder`` holds in format version 1, which
            identifies a function by its name alone. They are then copied into the cache, and not recomputed.

    Returns:
        The settings, the seed, the columns that ``run`` returned, and ``error``, which is empty for successful runs.

    Raises:
        TypeError: If ``run`` is not callable.
        ValueError: If ``seeds`` or an entry of ``grid`` is empty, or ``grid`` has the key ``seed`` or ``error``.
        NotADirectoryError: If ``folder`` is a file.
    """
    grid = dict(grid or {})
    seeds = [int(seed) for seed in seeds]
    _check_arguments(run, grid, seeds)
    cache = None if folder is None else RunCache(folder)

    function_input = _inspect_input("run", run, object_id=None)
    setting_inputs = {
        name: [_inspect_input(f"grid[{name!r}][{index}]", value, id(value)) for index, value in enumerate(values)]
        for name, values in (grid | {"seed": seeds}).items()
    }
    inputs = [function_input, *(entry for entries in setting_inputs.values() for entry in entries)]
    runs = list(_expand_grid(function_input, setting_inputs))

    columns: dict[int, dict[str, list[Any]]] = {}
    if cache is not None:
        for entry in inputs:
            if entry.error is not None:
                warnings.warn(f"Runs that use {entry.name} are not cached in {folder}. {entry.error}", stacklevel=2)
        columns = _load_cached_columns(cache, runs, adopt_version_1)

    tasks = {index: runs[index].task for index in range(len(runs)) if index not in columns}
    try:
        with closing(_execute_tasks(tasks, executor)) as completed:
            for index, future in tqdm(
                completed, total=len(runs), initial=len(columns), unit="run", disable=not progress
            ):
                columns[index] = _collect_columns(runs[index], future, cache)
    finally:
        if cache is not None and executor is not None and tasks:
            _record_mutations(inputs)
    return build_results_table([(runs[index].labels, columns[index]) for index in range(len(runs))])


def _check_arguments(run: object, grid: Mapping[str, Sequence[Any]], seeds: list[int]) -> None:
    if not callable(run):
        raise TypeError(f"run must be a function of the seed and the settings, got {run!r}")
    for name, values in grid.items():
        if name in RESERVED_NAMES:
            raise ValueError(f"grid cannot have the key {name!r}, which is a result column")
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise ValueError(f"grid[{name!r}] must be a non-empty list of values, got {values!r}")
    if not seeds:
        raise ValueError("seeds must contain at least one seed")


def _inspect_input(name: str, value: object, object_id: int | None) -> _Input:
    try:
        dependencies = find_dependencies(value, name)
    except FingerprintError as error:
        return _Input(name, value, object_id, error=error)
    fingerprint = dependencies.fingerprint
    if (object_id, fingerprint) in _fingerprints_before_runs:
        fingerprint, _ = _fingerprints_before_runs[object_id, fingerprint]
    return _Input(name, value, object_id, dependencies, fingerprint)


def _record_mutations(inputs: list[_Input]) -> None:
    """Add an entry to ``_fingerprints_before_runs`` for each input that the runs have changed."""
    for before in inputs:
        after = _inspect_input(before.name, before.value, before.object_id)
        if before.fingerprint is None or after.dependencies is None or after.fingerprint == before.fingerprint:
            continue
        referent = None if before.object_id is None else before.value
        _fingerprints_before_runs[before.object_id, after.dependencies.fingerprint] = (before.fingerprint, referent)


def _expand_grid(function_input: _Input, setting_inputs: Mapping[str, list[_Input]]) -> Iterator[_Run]:
    """Yield the runs in row order: the last setting, which is the seed, varies fastest."""
    function_fingerprint = compute_fingerprint((function_input.fingerprint, compute_installation_digest()))
    labeled_inputs = [list(zip(entries, _make_labels(entries), strict=True)) for entries in setting_inputs.values()]
    for combination in product(*labeled_inputs):
        inputs = {name: entry for name, (entry, _) in zip(setting_inputs, combination, strict=True)}
        labels = {name: label for name, (_, label) in zip(setting_inputs, combination, strict=True)}
        settings = {name: entry.value for name, entry in inputs.items()}
        dependencies = tuple(entry.dependencies for entry in (function_input, *inputs.values()) if entry.dependencies)
        if len(dependencies) == 1 + len(inputs):
            setting_fingerprints = sorted((name, entry.fingerprint) for name, entry in inputs.items())
            key = compute_fingerprint((function_fingerprint, setting_fingerprints))
            yield _Run(RunTask(function_input.value, settings, dependencies), labels, key, function_fingerprint)
        else:
            yield _Run(RunTask(function_input.value, settings, ()), labels, None, function_fingerprint)


def _make_labels(inputs: list[_Input]) -> list[Any]:
    """Return each value's entry in the result table: a scalar itself, or else a ``repr`` that no other value has."""
    labels = []
    identities_by_text: dict[str, list[object]] = {}
    for entry in inputs:
        if np.isscalar(entry.value):
            labels.append(entry.value)
            continue
        text = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(entry.value))
        identity = entry.fingerprint or entry.object_id
        identities = identities_by_text.setdefault(text, [])
        if identity not in identities:
            identities.append(identity)
        number = identities.index(identity) + 1
        labels.append(text if number == 1 else f"{text} #{number}")
    return labels


def _load_cached_columns(cache: RunCache, runs: list[_Run], adopt_version_1: bool) -> dict[int, dict[str, list[Any]]]:
    """Return the result columns of the runs that need no recomputation, by index in ``runs``."""
    columns = {}
    unadopted_count = 0
    for index, run in enumerate(runs):
        result = None if run.key is None else cache.load_result(run.key)
        if result is not None:
            columns[index] = result.columns
        elif (result := cache.load_version_1_result(run.task)) is None:
            continue
        elif adopt_version_1:
            _save_result(cache, run, result)
            columns[index] = result.columns
        else:
            unadopted_count += 1
    if unadopted_count:
        warnings.warn(
            f"Recomputing {unadopted_count} runs that folder holds in format version 1, which records only the "
            "function's name. If run is unchanged, pass adopt_version_1=True. read_study(folder) returns them too",
            stacklevel=3,
        )
    return columns


def _execute_tasks(tasks: Mapping[int, RunTask], executor: Executor | None) -> Generator[tuple[int, Future[RunResult]]]:
    """Yield the index and future of each task as it completes. Closing the generator cancels the pending tasks."""
    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(LocalProcesses())
        indices = {}
        for index, task in tasks.items():
            future = executor.submit(task)
            stack.callback(future.cancel)
            indices[future] = index
        for future in as_completed(indices):
            yield indices[future], future


def _collect_columns(run: _Run, future: Future[RunResult], cache: RunCache | None) -> dict[str, list[Any]]:
    """Return the result columns of a completed run, and cache them if it succeeded."""
    if (error := future.exception()) is not None:
        message = f"{type(error).__name__}: {error}"
        warnings.warn(f"The run {run.labels} failed with {message}", stacklevel=3)
        return {"error": [message]}
    result = future.result()
    if not result.is_verified:
        warnings.warn(
            f"The run {run.labels} is not cached: its worker imported other code or state from your modules than this "
            "process has. If you have edited a module, restart this process and the workers",
            stacklevel=3,
        )
    elif cache is not None:
        _save_result(cache, run, result)
    return result.columns


def _save_result(cache: RunCache, run: _Run, result: RunResult) -> None:
    if run.key is not None:
        function_name = get_function_name(run.task.function)
        cache.save_result(run.key, result, function_name, run.function_fingerprint, run.labels)
