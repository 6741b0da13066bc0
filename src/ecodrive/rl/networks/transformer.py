"""The Decision Transformer encoder (Chen et al., 2021), with ALiBi positions (Press et al., 2022)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ecodrive.core.validation import check_int
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.window import Window

TOKENS_PER_STEP = 3  # previous action, return-to-go, state
ATTENTION_MASK_VALUE = -1e9
# The cap keeps the attention weights of distant tokens clear of denormal numbers, which are slow.
MAX_ALIBI_BIAS = 20


@dataclass(frozen=True)
class DT(Encoder):
    """A Decision Transformer: causal attention over action, return-to-go and state tokens, read at each state token.

    Position enters as an ALiBi-style linear attention bias, ``-slope * distance in steps``, with slopes from
    ``1 / context`` to 1 across the heads. There is no timestep embedding, so episodes may have any length.

    Attributes:
        context: The window's length in steps.
        width: The embedding size.
        layers: The number of transformer blocks.
        heads: The number of attention heads. It must divide ``width``.
    """

    context: int = 100
    width: int = 128
    layers: int = 1
    heads: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("width", "layers", "heads"):
            check_int(name, getattr(self, name))
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")

    def build(self, observation_size: int, action_size: int) -> nn.Module:
        """Return a new transformer module."""
        module_type = _KVCachedTransformer if self.layers == 1 else _Transformer
        return module_type(self, observation_size, action_size)


class _TransformerBlock(nn.Module):
    """Pre-norm attention and MLP, each with a residual connection."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out_proj = nn.Linear(width, width)
        self.mlp_in = nn.Linear(width, 2 * width)
        self.mlp_out = nn.Linear(2 * width, width)

    def project_kv(self, normalized_tokens: Tensor) -> Tensor:
        """Return keys and values as ``(batch, 2, heads, tokens, head width)``."""
        return self.key_value(normalized_tokens).unflatten(-1, (2, self.head_count, -1)).permute(0, 2, 3, 1, 4)

    def forward(self, tokens: Tensor, normalized_tokens: Tensor, keys_values: Tensor, attention_bias: Tensor) -> Tensor:
        queries = self.query(normalized_tokens).unflatten(-1, (self.head_count, -1)).transpose(1, 2)
        attended = F.scaled_dot_product_attention(queries, keys_values[:, 0], keys_values[:, 1], attention_bias)
        tokens = tokens + self.out_proj(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp_out(self.mlp_in(_layer_norm(tokens)).relu())


class _Transformer(nn.Module):
    alibi_bias: Tensor  # (heads, distance in steps), subtracted from the attention logits
    blocks: Any  # a ModuleList of _TransformerBlock

    def __init__(self, settings: DT, observation_size: int, action_size: int) -> None:
        super().__init__()
        self.settings = settings
        self.embed_action = nn.Linear(action_size, settings.width)
        self.embed_return = nn.Linear(1, settings.width)
        self.embed_state = nn.Linear(observation_size, settings.width)
        self.blocks = nn.ModuleList(_TransformerBlock(settings.width, settings.heads) for _ in range(settings.layers))
        slopes = settings.context ** torch.linspace(-1, 0, settings.heads)
        alibi_bias = (slopes[:, None] * torch.arange(settings.context)).clamp(max=MAX_ALIBI_BIAS)
        self.register_buffer("alibi_bias", alibi_bias, persistent=False)

    def embed_tokens(self, window: Window) -> Tensor:
        """Return ``(batch, 3 * steps, width)``, with each step's tokens next to each other."""
        embeddings = (
            self.embed_action(window.previous_actions),
            self.embed_return(window.returns_to_go),
            self.embed_state(window.observations),
        )
        return torch.stack(embeddings, 2).flatten(1, 2)

    def forward(self, window: Window) -> Tensor:
        tokens = self.embed_tokens(window)
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        padding_bias = ATTENTION_MASK_VALUE * ~window.mask.repeat_interleave(TOKENS_PER_STEP, 1)[:, None, None]
        for block in self.blocks:
            # Only state tokens are read from the last block, so only they are queries there.
            is_last_block = block is self.blocks[-1]
            queries = slice(TOKENS_PER_STEP - 1, None, TOKENS_PER_STEP) if is_last_block else slice(None)
            query_positions = positions[queries, None]
            step_distances = (query_positions // TOKENS_PER_STEP - positions // TOKENS_PER_STEP).clamp(min=0)
            is_future = positions > query_positions
            attention_bias = padding_bias - self.alibi_bias[:, step_distances].masked_fill(is_future, torch.inf)
            normalized = _layer_norm(tokens)
            tokens = block(tokens[:, queries], normalized[:, queries], block.project_kv(normalized), attention_bias)
        return torch.cat([_layer_norm(tokens), window.observations], -1)


class _KVCachedTransformer(_Transformer):
    """Acts with a key-value cache. With one block a key depends on its own token alone, so the cache is exact."""

    def initial_memory(self, batch_size: int) -> tuple[Tensor, ...]:
        head_count = self.settings.heads
        cached_token_count = TOKENS_PER_STEP * (self.settings.context - 1)
        kv_cache = torch.zeros(batch_size, 2, head_count, cached_token_count, self.settings.width // head_count)
        cache_mask = torch.zeros(batch_size, 1, 1, cached_token_count)
        return kv_cache, cache_mask

    def step(self, latest: Window, memory: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
        kv_cache, cache_mask = memory
        block = self.blocks[0]
        tokens = self.embed_tokens(latest)
        normalized = _layer_norm(tokens)
        keys_values = torch.cat([kv_cache, block.project_kv(normalized)], 3)
        token_mask = F.pad(cache_mask, (0, TOKENS_PER_STEP), value=1.0)
        alibi_bias = self.alibi_bias.flip(1).repeat_interleave(TOKENS_PER_STEP, 1)[:, None]
        attention_bias = ATTENTION_MASK_VALUE * (1 - token_mask) - alibi_bias
        state_token = block(tokens[:, -1:], normalized[:, -1:], keys_values, attention_bias)
        encoded = torch.cat([_layer_norm(state_token), latest.observations], -1)
        return encoded, (keys_values[:, :, :, TOKENS_PER_STEP:], token_mask[..., TOKENS_PER_STEP:])


def _layer_norm(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, tokens.shape[-1:])
