"""One call of a study's function, in this process or in a worker."""

import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import pandas as pd

from ecodrive.core.fingerprint import FingerprintError
from ecodrive.core.serialization import to_json_value
from ecodrive.experiments.dependencies import Dependencies, compute_value_fingerprints
from ecodrive.experiments.input_files import InputFileRecorder

type RunFunction = Callable[..., float | Mapping[str, Any] | pd.DataFrame]

_pickle_registry_lock = threading.Lock()


class RunResult(NamedTuple):
    """What a run returned, in its stored form, so that fresh and cached results are equal.

    Attributes:
        columns: The values of each result column, as JSON represents them.
        input_digests: The digest of each file that the run read, by path.
        is_verified: False if the worker had other code or state than the caller fingerprinted.
    """

    columns: dict[str, list[Any]]
    input_digests: dict[str, str]
    is_verified: bool = True


@dataclass(frozen=True)
class RunTask:
    """The call ``function(**settings)``, which any executor can run.

    Attributes:
        function: The study's function.
        settings: Its keyword arguments.
        dependencies: Those of the function, then those of each setting. Empty if any are unknown.
    """

    function: RunFunction
    settings: dict[str, Any]
    dependencies: tuple[Dependencies, ...]

    @property
    def named_paths(self) -> list[str]:
        """The files that the function and the settings name."""
        return sorted({path for entry in self.dependencies for path in entry.named_paths})

    def __call__(self) -> RunResult:
        return _execute_run(self.function, self.settings, self.named_paths)

    def __reduce__(self) -> tuple[Any, ...]:
        """Serialize the call for a worker process.

        Pickle refers to the user's modules by name, so a worker imports them from disk. It would miss a global that
        the caller has assigned, and would see edits that the caller has not reloaded. A second payload therefore
        holds those modules' code and state by value.
        """
        module_names = {name for entry in self.dependencies for name in entry.module_names}
        call = (self.function, self.settings)
        if not module_names:
            return partial, (_execute_run, *call, self.named_paths)
        payloads = [cloudpickle.dumps(call)]
        with suppress(pickle.PicklingError, TypeError):
            payloads.append(_pickle_modules_by_value(call, module_names))
        expected_fingerprints = [entry.value_fingerprint for entry in self.dependencies]
        return partial, (_execute_matching_payload, payloads, expected_fingerprints, self.named_paths)


def _execute_run(function: RunFunction, settings: dict[str, Any], named_paths: list[str]) -> RunResult:
    recorder = InputFileRecorder(named_paths)
    result = recorder.record_call(partial(function, **settings))
    if not isinstance(result, pd.DataFrame):
        result = pd.DataFrame([dict(result) if isinstance(result, Mapping) else {"value": result}])
    if any(result.index.names):
        result = result.reset_index()
    columns = to_json_value({str(name): values.tolist() for name, values in result.items()})
    return RunResult(columns, recorder.get_input_digests())


def _execute_matching_payload(
    payloads: list[bytes], expected_fingerprints: list[str], named_paths: list[str]
) -> RunResult:
    """Run the first payload that has the caller's fingerprints, or else the last one as unverified."""
    for payload in payloads:
        try:
            function, settings = pickle.loads(payload)
        except ImportError, AttributeError:  # the worker lacks a module, or has a version without the function
            if payload is payloads[-1]:
                raise
            continue
        if _has_fingerprints([function, *settings.values()], expected_fingerprints):
            return _execute_run(function, settings, named_paths)
    return _execute_run(function, settings, named_paths)._replace(is_verified=False)


def _has_fingerprints(values: list[object], expected_fingerprints: list[str]) -> bool:
    try:
        return compute_value_fingerprints(values) == expected_fingerprints
    except FingerprintError:
        return False


def _pickle_modules_by_value(value: object, module_names: Iterable[str]) -> bytes:
    with _pickle_registry_lock, ExitStack() as stack:
        for name in set(module_names) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return cloudpickle.dumps(value)
