"""What a code object does and which outside names it uses, apart from its layout in a source file."""

import dis
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType
from typing import Any, NamedTuple

_PADDING_OPERATIONS = ("NOP", "EXTENDED_ARG", "NOT_TAKEN")
_GLOBAL_LOAD_OPERATIONS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_CLOSURE_LOAD_OPERATIONS = ("LOAD_DEREF", "LOAD_FROM_DICT_OR_DEREF")


class ImportStatement(NamedTuple):
    """The arguments that an ``import`` statement passes to ``__import__``."""

    module_name: str
    imported_names: tuple[str, ...]
    level: int


def normalize_code(code: CodeType) -> tuple[Any, ...]:
    """Return the signature, instructions and exception table of ``code``, without line numbers or docstring."""
    instructions = _get_instructions(code)
    offsets = [instruction.offset for instruction in instructions]
    operations: list[tuple[str, Any]] = []
    operation_indices = []
    jump_indices = []
    for instruction in instructions:
        operation_indices.append(len(operations))
        if instruction.opname == "STORE_NAME" and instruction.argval in ("__firstlineno__", "__doc__"):
            operations[-1] = ("LOAD_CONST", None)
        if instruction.jump_target is not None:
            jump_indices.append(len(operations))
        operations.extend(_split_instruction(instruction))
    operation_indices.append(len(operations))

    def find_operation_index(offset: int) -> int:
        return operation_indices[bisect_left(offsets, offset)]

    for index in jump_indices:
        name, target_offset = operations[index]
        operations[index] = (name, find_operation_index(target_offset))
    handlers = [
        (*map(find_operation_index, (entry.start, entry.end, entry.target)), entry.depth, entry.lasti)
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    ]
    flags = [name for bit, name in dis.COMPILER_FLAG_NAMES.items() if code.co_flags & bit]
    variadic_flags = [name for name in flags if name in ("VARARGS", "VARKEYWORDS")]
    argument_counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    return argument_counts, variadic_flags, code.co_varnames, code.co_freevars, operations, handlers


def find_global_references(code: CodeType) -> Iterator[tuple[str, ...]]:
    """Yield each global that ``code`` or a nested function loads, with the attributes read from it: ``a.b.c``."""
    return _find_references(code, _GLOBAL_LOAD_OPERATIONS)


def find_closure_references(code: CodeType) -> Iterator[tuple[str, ...]]:
    """Yield each closure variable that ``code`` or a nested function loads, with the attributes read from it."""
    return _find_references(code, _CLOSURE_LOAD_OPERATIONS)


def find_imports(code: CodeType) -> Iterator[ImportStatement]:
    """Yield the import statements in ``code`` and its nested functions."""
    for instructions in _iterate_nested_instructions(code):
        for index, instruction in enumerate(instructions):
            if instruction.opname == "IMPORT_NAME":
                level, imported_names = instructions[index - 2 : index]
                yield ImportStatement(instruction.argval, imported_names.argval or (), level.argval)


def _find_references(code: CodeType, load_operations: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for instructions in _iterate_nested_instructions(code):
        for index, instruction in enumerate(instructions):
            if instruction.opname in load_operations and instruction.argval != "__name__":
                attributes = takewhile(lambda following: following.opname == "LOAD_ATTR", instructions[index + 1 :])
                yield instruction.argval, *(attribute.argval for attribute in attributes)


def _iterate_nested_instructions(code: CodeType) -> Iterator[list[dis.Instruction]]:
    yield _get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_nested_instructions(constant)


def _get_instructions(code: CodeType) -> list[dis.Instruction]:
    return [instruction for instruction in dis.get_instructions(code) if instruction.opname not in _PADDING_OPERATIONS]


def _split_instruction(instruction: dis.Instruction) -> list[tuple[str, Any]]:
    """Return (operation, argument) pairs. The compiler fuses two accesses to locals only if they share a line."""
    name = instruction.opname.replace("_BORROW", "")
    if fused := re.fullmatch(r"(\w+_FAST)_(\w+_FAST)", name):
        return list(zip(fused.groups(), instruction.argval, strict=True))
    if name == "LOAD_SMALL_INT":
        return [("LOAD_CONST", instruction.argval)]
    if name == "CONVERT_VALUE":
        return [(name, instruction.arg)]
    return [(name, instruction.argval)]
