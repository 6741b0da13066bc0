"""Accept the tensors of a user's agent where NumPy arrays are needed."""

from typing import Any

import numpy as np
import torch


def to_float_array(values: Any) -> np.ndarray:
    """Return a number, an array, a tensor or a list of them as a float64 array, without any gradient."""
    if isinstance(values, torch.Tensor):
        return values.detach().cpu().double().numpy()
    if isinstance(values, list | tuple):
        return np.array([to_float_array(item) for item in values], float)
    return np.asarray(values, float)
