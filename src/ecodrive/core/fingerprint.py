"""Digests of everything that decides what a value does, for the keys of caches and checkpoints.

| Part | Counts by |
|---|---|
| The user's functions, classes and modules | Bytecode, constants, defaults, closures and referenced globals |
| Installed libraries | Qualified name and version |
| ecodrive | ``__qualname__``, so that stored digests survive later releases |
| Instances | Their class, and the state that ``pickle`` would copy |

Line numbers, comments, docstrings, file names, memory addresses and hash randomization have no effect. Neither has
whether two equal parts are one object, nor the content of a list that a function only appends to. A path counts by
its text, not by the content of its file.
"""

import builtins
import copyreg
import hashlib
import importlib.util
import random
import sys
import sysconfig
import threading
from collections.abc import Iterable
from enum import Enum
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path, PurePath
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import gymnasium as gym
import numpy as np

from ecodrive.core.bytecode import (
    ImportStatement,
    find_closure_references,
    find_global_references,
    find_imports,
    normalize_code,
)

type Parts = Iterable[tuple[str, Any]]
"""The components of a value, each with the label that locates it in an error message."""

_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, type(...))
_LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
# With these functions, code reaches values that its bytecode does not name.
_DYNAMIC_LOOKUP_FUNCTIONS = (eval, exec, globals, __import__, importlib.import_module)
# Source locations, documentation, annotations and caches in the namespace of a class or module.
_IGNORED_ATTRIBUTES = frozenset(
    (
        *("__module__", "__firstlineno__", "__static_attributes__", "__doc__", "__slotnames__", "_abc_impl"),
        *("__annotate__", "__annotate_func__", "__annotations__", "__annotations_cache__"),
        *("__conditional_annotations__", "__dataclass_fields__", "__dataclass_params__"),
        *("__orig_bases__", "__parameters__", "__type_params__", "__classdictcell__", "__warningregistry__"),
        *("__name__", "__package__", "__file__", "__path__", "__cached__", "__loader__", "__spec__", "__builtins__"),
    )
)


class FingerprintError(ValueError):
    """What a value does cannot be established, as for an open file, a generator or a call of ``eval``."""


def compute_fingerprint(value: object) -> str:
    """Return a SHA-256 digest of everything that decides what ``value`` does. It is equal across processes.

    Raises:
        FingerprintError: If that cannot be established. The message names the part of ``value``.
    """
    return Fingerprinter().compute_fingerprint(value)


class Fingerprinter:
    """One traversal of a value, which also records the references that may lead outside it.

    Args:
        include_ecodrive_modules: Whether ecodrive's objects count by module too, so that ``truck.DP`` differs from
            ``bus.DP``. Such digests do not survive a release that moves a class.

    Attributes:
        strings: Every string and path in the value, constants and attribute names in the user's code included.
        user_module_names: The modules that define the user's functions and classes in the value.
        imported_files: The source files of the user's modules that those functions import in their bodies.
    """

    def __init__(self, *, include_ecodrive_modules: bool = False) -> None:
        self.strings: set[str] = set()
        self.user_module_names: set[str] = set()
        self.imported_files: set[str] = set()
        self._include_ecodrive_modules = include_ecodrive_modules
        self._labels: list[str] = []
        self._ancestor_depths: dict[int, int] = {}
        # Each entry keeps its object alive, so that no id is reused.
        self._digests: dict[int, tuple[object, bytes]] = {}

    def compute_fingerprint(self, value: object, name: str = "value") -> str:
        """Return the digest of ``value``, which error messages call ``name``."""
        self._labels = [name]
        try:
            return hashlib.sha256(self._compute_digest(value)).hexdigest()
        except FingerprintError:
            raise
        except RecursionError as error:
            raise FingerprintError(f"Cannot fingerprint {name}: it is nested too deeply") from error
        except Exception as error:  # __reduce__ and imports run the user's code, which may raise anything
            raise FingerprintError(f"Cannot fingerprint {''.join(self._labels)}: {error}") from error

    def _compute_digest(self, value: Any) -> bytes:
        if type(value) in _SCALAR_TYPES:
            return self._encode_scalar(value)
        if id(value) in self._digests:
            return self._digests[id(value)][1]
        if id(value) in self._ancestor_depths:
            return b"cycle %d;" % self._ancestor_depths[id(value)]

        self._ancestor_depths[id(value)] = len(self._ancestor_depths)
        kind, parts = self._decompose(value)
        hasher = hashlib.sha256(self._encode_scalar(kind.encode()))
        for label, part in parts:
            self._labels.append(label)
            hasher.update(self._compute_digest(part))
            self._labels.pop()
        del self._ancestor_depths[id(value)]
        digest = b"digest " + hasher.digest()
        self._digests[id(value)] = (value, digest)
        return digest

    def _encode_scalar(self, value: Any) -> bytes:
        if type(value) is str:
            self.strings.add(value)
        if type(value) is bytes:
            return b"bytes " + hashlib.sha256(value).digest()
        text = hex(value) if type(value) is int else ascii(value)
        return f"{type(value).__name__} {len(text)} {text}".encode()

    def _decompose(self, value: Any) -> tuple[str, Parts]:
        """Return the kind of ``value`` and its components."""
        value_type = type(value)
        if value_type in (tuple, list):
            return value_type.__name__, ((f"[{index}]", item) for index, item in enumerate(value))
        if value_type in (dict, MappingProxyType):
            return "dict", _get_item_parts(value.items(), "[{!r}]")
        if isinstance(value, set | frozenset):
            state = getattr(value, "__dict__", None)
            return "set", _get_unlabeled_parts(value_type, sorted(value, key=self._compute_sort_key), state)
        if isinstance(value, ModuleType):
            return "module", self._get_module_parts(value)
        if isinstance(value, type):
            return "class", self._get_class_parts(value)
        if value_type is FunctionType:
            return "function", self._get_function_parts(value)
        if value_type is CodeType:
            return "code", _get_unlabeled_parts(*normalize_code(value))
        if value_type is CellType:
            return "cell", _get_cell_parts(value)
        if isinstance(value, PurePath):
            return "path", _get_unlabeled_parts(str(value))
        if (parts := _get_array_parts(value)) is not None:
            return "array", parts
        if (parts := _get_callable_parts(value)) is not None:
            return "callable", parts
        return "instance", _get_instance_parts(value)

    def _compute_sort_key(self, element: object) -> bytes:
        """Return a digest of a set's element that does not depend on which elements were visited before it."""
        fingerprinter = Fingerprinter(include_ecodrive_modules=self._include_ecodrive_modules)
        fingerprinter._labels = self._labels
        fingerprinter._ancestor_depths = self._ancestor_depths
        return fingerprinter._compute_digest(element)

    def _get_module_parts(self, module: ModuleType) -> Parts:
        if not is_user_module(module.__name__):
            return _get_unlabeled_parts(module.__name__, get_library_version(module.__name__))
        self.user_module_names.add(module.__name__)
        return _get_namespace_parts(module)

    def _get_class_parts(self, cls: type) -> Parts:
        # Cython's function type has a descriptor in place of a module name.
        module_name = cls.__module__ if isinstance(cls.__module__, str) else "builtins"
        if not is_user_module(module_name):
            yield "", self._identify_library_object(module_name, cls.__qualname__)
            return
        self.user_module_names.add(module_name)
        yield "", cls.__name__
        yield ".__class__", type(cls)
        yield ".__bases__", cls.__bases__
        yield from _get_namespace_parts(cls)

    def _get_function_parts(self, function: FunctionType) -> Parts:
        # functools.wraps overwrites __module__ and __qualname__, so the globals and the code identify the author.
        module_name = function.__globals__.get("__name__", "__main__")
        code = function.__code__
        if is_user_module(module_name) or "__name__" not in function.__globals__:
            self.user_module_names.add(module_name)
            yield from _get_unlabeled_parts(function.__name__, code)
            yield from self._get_global_parts(function)
            for statement in find_imports(code):
                yield f" -> import {statement.module_name}", self._resolve_import(statement, function)
        else:
            yield "", self._identify_library_object(module_name, code.co_qualname)
            if "<" not in code.co_qualname and not hasattr(function, "__wrapped__"):
                return
            if code.co_name == "<lambda>":  # the lambdas of one scope share their name
                yield "", code
        yield ".__defaults__", function.__defaults__
        yield ".__kwdefaults__", function.__kwdefaults__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if not _is_append_only_cell(name, cell, code):
                yield f" -> {name}", cell
        yield from _get_namespace_parts(function)

    def _get_global_parts(self, function: FunctionType) -> Parts:
        for name, *attribute_names in dict.fromkeys(find_global_references(function.__code__)):
            value = function.__globals__.get(name, getattr(builtins, name, None))
            # Of the user's modules, only the attributes that the function reads count.
            while attribute_names and isinstance(value, ModuleType) and attribute_names[0] in vars(value):
                attribute = vars(value)[attribute_names[0]]
                if is_user_module(value.__name__):
                    self.user_module_names.add(value.__name__)
                elif value is not importlib:
                    break
                value = attribute
                name = f"{name}.{attribute_names.pop(0)}"
            if any(value is lookup for lookup in _DYNAMIC_LOOKUP_FUNCTIONS):
                raise ValueError(f"{function.__qualname__} uses {name}, so what it refers to is unknown")
            if not (type(value) is list and attribute_names == ["append"]):
                yield f" -> {name}", value

    def _resolve_import(self, statement: ImportStatement, function: FunctionType) -> object:
        """Return what an import in the body of ``function`` provides. Only the user's own modules are imported."""
        if statement.level == 0 and not is_user_module(statement.module_name):
            return get_library_version(statement.module_name)
        relative_name = "." * statement.level + statement.module_name
        module_name = importlib.util.resolve_name(relative_name, function.__globals__.get("__package__"))
        try:
            module = __import__(module_name, fromlist=statement.imported_names)
        except ModuleNotFoundError:
            return None
        imported = [getattr(module, name, None) for name in statement.imported_names] or [module]
        for source in (sys.modules[module_name], *imported):
            if isinstance(source, ModuleType) and (path := getattr(source, "__file__", None)):
                self.imported_files.add(path)
        return imported

    def _identify_library_object(self, module_name: str, qualified_name: str) -> bytes:
        if module_name.partition(".")[0] == "ecodrive" and not self._include_ecodrive_modules:
            return f"ecodrive {qualified_name}".encode()
        return f"{module_name} {qualified_name} {get_library_version(module_name)}".encode()


def _get_unlabeled_parts(*values: object) -> Parts:
    return [("", value) for value in values]


def _get_item_parts(items: Iterable[tuple[Any, Any]], label_format: str) -> Parts:
    for key, item in list(items):
        yield "", key
        yield label_format.format(key), item


def _get_namespace_parts(owner: object) -> Parts:
    namespace = vars(owner)
    return _get_item_parts(((name, namespace[name]) for name in sorted(namespace.keys() - _IGNORED_ATTRIBUTES)), ".{}")


def _is_append_only_cell(name: str, cell: CellType, code: CodeType) -> bool:
    """Return whether the closure variable ``name`` is a list that ``code`` appends to and never reads."""
    references = {reference for reference in find_closure_references(code) if reference[0] == name}
    return references == {(name, "append")} and any(type(content) is list for _, content in _get_cell_parts(cell))


def _get_cell_parts(cell: CellType) -> Parts:
    try:
        return _get_unlabeled_parts(cell.cell_contents)
    except ValueError:  # the variable is not assigned yet
        return []


def _get_array_parts(value: Any) -> Parts | None:
    """Return the components of a NumPy, torch or pandas value, whatever its memory layout. None for other values."""
    if isinstance(value, np.dtype):
        return _get_unlabeled_parts("dtype", repr(value))
    if isinstance(value, np.ma.MaskedArray):
        return _get_unlabeled_parts("masked", value.data, np.ma.getmaskarray(value), value.fill_value)
    if type(value) in (np.ndarray, np.recarray, np.memmap) or isinstance(value, np.generic):
        array = np.asarray(value)
        if array.dtype.names:  # field by field, since the padding between fields is uninitialized
            return _get_item_parts(((name, array[name]) for name in array.dtype.names), "[{!r}]")
        content = array.tolist() if array.dtype.hasobject or array.dtype.kind == "U" else array.tobytes()
        return _get_unlabeled_parts(isinstance(value, np.generic), array.dtype, array.shape, content)

    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        elements = value.detach().cpu().to_dense().flatten().clone(memory_format=torch.contiguous_format)
        description = f"{value.dtype} {tuple(value.shape)} {value.device.type} {value.requires_grad}"
        return _get_unlabeled_parts("tensor", description, elements.view(torch.uint8).numpy())

    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.DataFrame):
        columns = [column.array for _, column in value.items()]
        return _get_unlabeled_parts("DataFrame", value.index, value.columns, columns, value.attrs)
    if pandas is not None and isinstance(value, pandas.Series):
        return _get_unlabeled_parts("Series", value.index, value.name, value.array, value.attrs)
    if pandas is not None and isinstance(value, pandas.Index):
        return _get_unlabeled_parts("Index", list(value.names), value.to_flat_index().array)
    if pandas is not None and isinstance(value, pandas.Categorical):
        return _get_unlabeled_parts("Categorical", value.categories, value.ordered, value.codes)
    if pandas is not None and isinstance(value, pandas.api.extensions.ExtensionArray):
        content = value.to_numpy(object) if value.isna().any() else np.asarray(value)
        return _get_unlabeled_parts(str(value.dtype), content)
    return None


def _get_callable_parts(value: Any) -> Parts | None:
    """Return the components of a method, a descriptor or a decorated function. None for other values."""
    if isinstance(value, MethodType | BuiltinMethodType) and _is_global_generator(value.__self__):
        return _get_unlabeled_parts(type(value.__self__), value.__name__)
    if isinstance(value, MethodType):
        return [(".__func__", value.__func__), (".__self__", value.__self__)]
    if isinstance(value, staticmethod | classmethod):
        return _get_unlabeled_parts(type(value), value.__func__)
    if isinstance(value, property):
        return _get_unlabeled_parts(type(value), value.fget, value.fset, value.fdel)
    if isinstance(value, cached_property):
        return _get_unlabeled_parts(type(value), value.func)
    if isinstance(value, GetSetDescriptorType | MemberDescriptorType):
        return _get_unlabeled_parts(value.__name__)
    if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
        if value.py_func.__module__.startswith("ecodrive."):
            return _get_unlabeled_parts(value.py_func)
        return _get_unlabeled_parts(value.py_func, value.targetoptions)
    if type(value).__name__ == "_lru_cache_wrapper":
        return _get_unlabeled_parts(value.__wrapped__)
    return None


def _is_global_generator(value: object) -> bool:
    """Return whether ``value`` is the generator behind ``random.random`` or ``np.random.rand``: a library's state."""
    return any(value is getattr(function, "__self__", ...) for function in (random.random, np.random.rand))


def _get_instance_parts(value: Any) -> Parts:
    """Yield the class of ``value`` and the state that the pickle protocol gives for it."""
    value_type = type(value)
    yield ".__class__", value_type
    if isinstance(value, _LOCK_TYPES):
        return
    if isinstance(value, Enum):
        yield from _get_unlabeled_parts(value.name, value.value)
        return
    reducer = copyreg.dispatch_table.get(value_type)
    reduction: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduction, str):  # the name of a global, such as a built-in function
        yield from _get_global_object_parts(value, reduction)
        return

    constructor, arguments, state, list_items, dict_items = (*reduction, None, None, None)[:5]
    yield from _get_unlabeled_parts(constructor, arguments)
    if type(state) is dict and all(type(name) is str for name in state):
        if _is_unseeded_space(value):
            state = state | {"_np_random": None}
        names = [name for name in sorted(state) if not isinstance(getattr(value_type, name, None), cached_property)]
        yield from _get_item_parts(((name, state[name]) for name in names), ".{}")
    elif state is not None:
        yield "", state
    yield "", list(list_items or ())
    yield "", list(dict_items or ())


def _is_unseeded_space(value: object) -> bool:
    """Return whether ``value`` is a Gymnasium space that seeded itself with 128 bits from the operating system."""
    if not isinstance(value, gym.Space) or value._np_random is None:
        return False
    entropy = getattr(value.np_random.bit_generator.seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy.bit_length() > 64


def _get_global_object_parts(value: Any, name: str) -> Parts:
    module_name = getattr(value, "__module__", None) or type(value).__module__
    if not is_user_module(module_name):
        yield from _get_unlabeled_parts(module_name, name, get_library_version(module_name))
    elif hasattr(value, "__dict__"):
        yield from _get_namespace_parts(value)
    else:
        raise ValueError(f"{module_name}.{name} is compiled code outside an installed library")


def is_user_module(module_name: str) -> bool:
    """Return whether a module is outside ecodrive, the standard library and ``site-packages``."""
    package_name = module_name.partition(".")[0]
    if package_name == "__main__":
        return True
    if package_name == "ecodrive" or package_name in sys.builtin_module_names:
        return False
    package = sys.modules.get(package_name)
    spec = importlib.util.find_spec(package_name) if package is None else getattr(package, "__spec__", None)
    if spec is None:
        return True
    if spec.origin in ("built-in", "frozen"):
        return False
    locations = [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())
    return not (locations and all(map(is_library_path, locations)))


@cache
def is_library_path(path: str) -> bool:
    """Return whether ``path`` is part of the standard library or of an installed package."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return is_installed or Path(path).is_relative_to(sysconfig.get_path("stdlib"))


@cache
def get_library_version(module_name: str) -> str:
    """Return the installed version of a module's library. It is empty for ecodrive and the standard library."""
    package_name = module_name.partition(".")[0]
    if package_name == "ecodrive" or package_name in sys.stdlib_module_names:
        return ""
    try:
        return metadata.version(package_name)
    except metadata.PackageNotFoundError:
        return " ".join(sorted(map(metadata.version, _get_package_distributions().get(package_name, ()))))


_get_package_distributions = cache(metadata.packages_distributions)
