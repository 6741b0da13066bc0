"""The stored runs of a study: one subdirectory per run, named by a prefix of its key.

In format version 2 the key is a fingerprint of everything that decides the result, and the record lists the digests
of the run's input files. In version 1 it is a digest of the function's name and the settings' ``repr``.
"""

import ast
import hashlib
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ecodrive.core import serialization
from ecodrive.core.serialization import LoadError, PathLike, StoredObject
from ecodrive.experiments.input_files import compute_path_digest
from ecodrive.experiments.task import RunResult, RunTask

RUN_KIND = "run"
SHORT_DIGEST_LENGTH = 20


class RunCache:
    """Loads and saves runs during one call of `study`. It never modifies a run of format version 1.

    Raises:
        NotADirectoryError: If ``directory`` is a file.
    """

    def __init__(self, directory: PathLike) -> None:
        self._directory = Path(directory)
        if self._directory.is_file():
            raise NotADirectoryError(f"folder must be a directory, got the file {directory}")
        self._directory.mkdir(parents=True, exist_ok=True)
        self._get_path_digest = cache(compute_path_digest)

    def load_result(self, key: str) -> RunResult | None:
        """Return the result under ``key``, or None if it is missing or damaged, or if an input file has changed."""
        with suppress(FileNotFoundError, LoadError), serialization.open_object(self._get_path(key), RUN_KIND) as stored:
            result = RunResult(stored.metadata["columns"], stored.metadata["input_digests"])
            is_current = all(self._get_path_digest(path) == digest for path, digest in result.input_digests.items())
            if is_current and stored.metadata["key"] == key:
                return result
        return None

    def load_version_1_result(self, task: RunTask) -> RunResult | None:
        """Return what format version 1 stored for any function with the name and settings of ``task``, or None."""
        description = _describe_version_1_run(task)
        path = self._get_path(hashlib.sha256(description.encode()).hexdigest())
        with suppress(FileNotFoundError, LoadError), serialization.open_object(path, RUN_KIND) as stored:
            if stored.metadata["run"] == description:
                input_digests = {path: self._get_path_digest(path) for path in task.named_paths}
                return RunResult(stored.metadata["columns"], input_digests)
        return None

    def save_result(
        self, key: str, result: RunResult, function_name: str, fingerprint: str, labels: Mapping[str, Any]
    ) -> None:
        """Store ``result`` under ``key``. The other arguments describe the run for `read_study`."""
        path = self._get_path(key)
        metadata = {
            "key": key,
            "function": function_name,
            "fingerprint": fingerprint[:SHORT_DIGEST_LENGTH],
            "labels": {name: _encode_label(label) for name, label in labels.items()},
            "columns": result.columns,
            "input_digests": result.input_digests,
        }
        try:
            serialization.check_writable(path, RUN_KIND)
        except FileExistsError:  # the manifest is too damaged to be recognized
            (path / f"{RUN_KIND}.json").unlink(missing_ok=True)
        serialization.write_object(path, RUN_KIND, StoredObject(metadata, {}))

    def _get_path(self, key: str) -> Path:
        return self._directory / key[:SHORT_DIGEST_LENGTH]


def read_study(directory: PathLike) -> pd.DataFrame:
    """Return every run that `study` has stored in ``directory``, whichever function or release computed it.

    Nothing is run or modified. A damaged run is a row with an ``error``.

    Args:
        directory: The ``folder`` of a study.

    Returns:
        The columns of `study`, after ``function`` (its name) and ``fingerprint``, which differs between versions of
        the function and of ecodrive. Runs of format version 1 have no fingerprint.

    Raises:
        FileNotFoundError: If ``directory`` holds no run.
    """
    manifest_paths = sorted(Path(directory).glob(f"*/{RUN_KIND}.json"))
    if not manifest_paths:
        raise FileNotFoundError(f"{directory} holds no runs of a study")
    runs: list[tuple[dict[str, Any], Mapping[str, list[Any]]]] = []
    for manifest_path in manifest_paths:
        try:
            with serialization.open_object(manifest_path.parent, RUN_KIND) as stored:
                metadata = _migrate_from_version_1(stored.metadata) if stored.version == 1 else stored.metadata
                labels = {"function": metadata["function"], "fingerprint": metadata["fingerprint"]}
                runs.append((labels | metadata["labels"], metadata["columns"]))
        except LoadError as error:
            warnings.warn(str(error), stacklevel=2)
            runs.append(({"function": None, "fingerprint": None}, {"error": [f"LoadError: {error}"]}))
    runs.sort(key=lambda run: [_get_sort_key(label) for label in run[0].values()])
    return build_results_table(runs)


def build_results_table(runs: Sequence[tuple[Mapping[str, Any], Mapping[str, list[Any]]]]) -> pd.DataFrame:
    """Concatenate (labels, result columns) pairs into a table with the labels first and ``error`` last."""
    table = pd.concat([pd.DataFrame(columns).assign(**labels) for labels, columns in runs], ignore_index=True)
    label_names = list(dict.fromkeys(name for labels, _ in runs for name in labels))
    result_names = table.columns.drop([*label_names, "error"], errors="ignore")
    return table.reindex(columns=[*label_names, *result_names, "error"])


def get_function_name(function: object) -> str:
    """Return the name of a function, of the function in a ``partial``, or of a callable object's class."""
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__)


def _encode_label(label: object) -> object:
    return label if isinstance(label, str | int | float | np.integer | np.floating | np.bool_) else repr(label)


def _get_sort_key(label: object) -> tuple[bool, float | str]:
    return (False, label) if isinstance(label, int | float) else (True, str(label))


def _describe_version_1_run(task: RunTask) -> str:
    """Return ``repr(((function name, partial's args, partial's keywords), sorted settings))``."""
    function = task.function
    signature = (get_function_name(function), getattr(function, "args", ()), getattr(function, "keywords", {}))
    return repr((signature, sorted(task.settings.items())))


def _migrate_from_version_1(metadata: dict[str, Any]) -> dict[str, Any]:
    """Recover the function's name and the labels by parsing the text from `_describe_version_1_run`."""
    migrated = {"function": metadata["run"], "fingerprint": None, "labels": {}, "columns": metadata["columns"]}
    try:
        description: Any = ast.parse(metadata["run"], mode="eval").body
    except SyntaxError:  # a repr that is not an expression stays whole in the function column
        return migrated
    signature, settings = description.elts
    name, args, keywords = signature.elts
    bound_arguments = [ast.unparse(argument) for argument in args.elts]
    for keyword, argument in zip(keywords.keys, keywords.values, strict=True):
        bound_arguments.append(f"{keyword.value}={ast.unparse(argument)}")
    function = f"{name.value}({', '.join(bound_arguments)})" if bound_arguments else name.value
    labels = {setting.elts[0].value: _parse_label(setting.elts[1]) for setting in settings.elts}
    labels["seed"] = labels.pop("seed")
    return migrated | {"function": function, "labels": labels}


def _parse_label(node: ast.expr) -> object:
    if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("np.") and len(node.args) == 1:
        return _parse_label(node.args[0])  # a NumPy scalar, such as np.float64(0.5)
    with suppress(ValueError):
        if isinstance(value := ast.literal_eval(node), str | int | float):
            return value
    return ast.unparse(node)
