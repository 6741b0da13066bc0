"""The contract between agents and the networks that read history."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import nn

from ecodrive.core.validation import check_int

MAX_CONTEXT = 1_000


@dataclass(frozen=True, kw_only=True)
class Encoder(ABC):
    """Settings that build a causal module from a `Window` to ``(batch, steps, width)``.

    Subclass it as a frozen dataclass whose fields are numbers, strings or tuples of them.

    Attributes:
        context: The number of steps that the module sees, the current one included.
        hidden: The layer sizes of the MLP between the module's output and the action or Q-value.
    """

    context: int = 1
    hidden: tuple[int, ...] = (64, 64)

    def __post_init__(self) -> None:
        check_int("context", self.context, 1, MAX_CONTEXT)
        object.__setattr__(self, "hidden", tuple(self.hidden))
        for index, size in enumerate(self.hidden):
            check_int(f"hidden[{index}]", size)

    @abstractmethod
    def build(self, observation_size: int, action_size: int) -> nn.Module:
        """Return a new module. Its output at a step must not depend on later steps or on masked ones."""


def check_is_encoder(encoder: object) -> None:
    """Raise TypeError unless ``encoder`` is an `Encoder`."""
    if not isinstance(encoder, Encoder):
        raise TypeError(f"Expected an encoder such as FFN(), GRU() or DT(), got {encoder!r}")
