"""What the actor and the critic share: an encoder's module, applied to windows of any length."""

import torch
from torch import Tensor, nn

from ecodrive.core.spec import Spec
from ecodrive.rl.networks.encoder import Encoder, check_is_encoder
from ecodrive.rl.networks.window import Window, build_window


class EncoderNetwork(nn.Module):
    """Builds an encoder's module and measures its output width.

    Attributes:
        context: The number of steps that the encoder sees.
        step_input_size: The width of ``[observation, previous action, decayed return]``.
        embedding_size: The width of the encoder's output.
    """

    def __init__(self, encoder: Encoder, spec: Spec) -> None:
        super().__init__()
        check_is_encoder(encoder)
        self.context = encoder.context
        self.observation_size = spec.observation_size
        self.action_size = spec.action_size
        self.step_input_size = spec.observation_size + spec.action_size + 1
        self.encoder = encoder.build(spec.observation_size, spec.action_size)
        step_inputs = torch.zeros(1, self.context, self.step_input_size)
        window = build_window(step_inputs, torch.ones(1, dtype=torch.long), self.observation_size, torch.ones(2))
        with torch.no_grad():
            self.embedding_size = self.encoder(window).shape[-1]

    def encode(self, window: Window) -> Tensor:
        """Return one embedding per step, ``(batch * steps, width)``. No step sees more than ``context`` steps."""
        batch_size, step_count = window.mask.shape
        embeddings = self._run_encoder(window.chunks(self.context)).reshape(batch_size, -1, self.embedding_size)
        return embeddings[:, -step_count:].reshape(-1, self.embedding_size)

    def _run_encoder(self, window: Window) -> Tensor:
        if not window.mask.is_cuda:
            return self.encoder(window)
        # cuDNN would move a recurrent layer's weights out of the flat vector that is trained.
        with torch.backends.cudnn.flags(enabled=False):
            return self.encoder(window)
