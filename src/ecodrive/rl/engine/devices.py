"""Choose a device, move arrays to it, and seed torch without changing its global state."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor


def resolve_device(device: str | torch.device) -> torch.device:
    """Return ``device`` with its index, or raise ValueError if this machine does not have it."""
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, RuntimeError) as error:
        raise ValueError(f"Device {device!r} is not available: {error}") from error


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Return ``array`` as a tensor on ``device``. On a CPU they share memory."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.to(device)


@contextmanager
def use_torch_seed(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator, and restore its state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
