"""The memoryless encoder."""

from dataclasses import dataclass

from torch import Tensor, nn

from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.window import Window


@dataclass(frozen=True)
class FFN(Encoder):
    """A feed-forward network (MLP) on the current observation.

    Attributes:
        hidden: The sizes of its ReLU layers.
    """

    hidden: tuple[int, ...] = (128, 128)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.context != 1:
            raise ValueError(f"FFN has no memory, so context must be 1, got {self.context}; use GRU or DT")

    def build(self, observation_size: int, action_size: int) -> nn.Module:
        """Return a module that passes the observations through to the MLP."""
        return CurrentObservation()


class CurrentObservation(nn.Module):
    """The identity on observations."""

    def forward(self, window: Window) -> Tensor:
        return window.observations
