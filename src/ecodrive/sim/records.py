"""NumPy record dtypes generated from annotation-only classes.

A kernel annotates a record parameter with the class, so mypy checks the field names. At run time it receives an
element of a structured array with the generated dtype:

    class EngineParams:
        idle_rpm: float
        fuel_g: Annotated[np.ndarray, np.float64, (41, 21)]

    ENGINE_PARAMS_DTYPE = make_record_dtype(EngineParams)
"""

from annotationlib import get_annotations
from typing import Annotated, Any, get_args, get_origin

import numpy as np

_SCALAR_DTYPES = {float: np.float64, int: np.int64}


def get_field_names(record_type: type) -> tuple[str, ...]:
    """Return the fields of ``record_type``: those of its bases from left to right, then its own."""
    return tuple(_get_field_annotations(record_type))


def make_record_dtype(record_type: type) -> np.dtype:
    """Return the aligned dtype of a class whose fields are float, int or ``Annotated[np.ndarray, dtype, shape]``."""
    fields: list[Any] = []
    for name, annotation in _get_field_annotations(record_type).items():
        if get_origin(annotation) is Annotated:
            _, element_dtype, shape = get_args(annotation)
            fields.append((name, element_dtype, shape))
        else:
            fields.append((name, _SCALAR_DTYPES[annotation]))
    return np.dtype(fields, align=True)


def _get_field_annotations(record_type: type) -> dict[str, Any]:
    annotations: dict[str, Any] = {}
    for base in record_type.__bases__:
        annotations |= _get_field_annotations(base)
    return annotations | get_annotations(record_type)
