"""Test an encoder against its contract before training with it."""

import torch
from torch import Tensor, nn

from ecodrive.core.serialization import to_json_value
from ecodrive.core.spec import Spec
from ecodrive.rl.engine.devices import use_torch_seed
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.descriptions import build_encoder, describe_encoder
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.window import Window

BATCH_SIZE = 3


def check_encoder(encoder: Encoder, observation_size: int = 5, action_size: int = 2) -> None:
    """Check that ``encoder`` keeps the contract of `Encoder`, on random windows.

    Its module must give one deterministic vector per step, which depends on no later step, padded step or other
    window. Acting step by step must equal the output on a whole window, and its settings must survive saving.

    Args:
        encoder: The encoder to check.
        observation_size: The number of features in the test windows.
        action_size: The number of actions in the test windows.

    Raises:
        ValueError: With the name of the property that fails.
    """
    with use_torch_seed(0), torch.no_grad():
        module = encoder.build(observation_size, action_size)
        _check_dependencies(module, encoder.context, (observation_size, action_size, 1))
        _check_stepwise_acting(encoder, observation_size, action_size)
    try:
        survives_saving = build_encoder(to_json_value(describe_encoder(encoder))) == encoder
    except TypeError:
        survives_saving = False
    if not survives_saving:
        raise ValueError("Saving: declare the class as a frozen dataclass of numbers, strings and tuples")


def _check_dependencies(module: nn.Module, step_count: int, field_sizes: tuple[int, ...]) -> None:
    """Perturb parts of a window, and require the outputs at all other real steps to stay the same."""
    fields = [torch.randn(BATCH_SIZE, step_count, size) for size in field_sizes]
    positions = torch.arange(step_count).expand(BATCH_SIZE, -1)
    batch_indices = torch.arange(BATCH_SIZE)[:, None].expand(-1, step_count)
    mask = positions >= torch.tensor([[0], [step_count // 2], [step_count - 1]])
    expected = module(Window._make([*fields, mask]))
    if expected.ndim != 3 or expected.shape[:2] != (BATCH_SIZE, step_count):
        raise ValueError(
            f"Shape: expected (batch={BATCH_SIZE}, steps={step_count}, width), got {tuple(expected.shape)}"
        )

    def check_independent_of(is_perturbed: Tensor, message: str) -> None:
        perturbed_fields = [torch.where(is_perturbed[..., None], torch.randn_like(field), field) for field in fields]
        actual = module(Window._make([*perturbed_fields, mask]))
        is_compared = mask & ~is_perturbed
        if not torch.allclose(actual[is_compared], expected[is_compared], atol=1e-5):
            raise ValueError(message)

    check_independent_of(torch.zeros_like(mask), "Repeatability: the same window gives another output, or NaN")
    check_independent_of(batch_indices == 0, "Batch: one window's output depends on another window")
    for last_position in {0, step_count // 2, max(step_count - 2, 0)}:
        check_independent_of(positions > last_position, "Causality: an output depends on a later step")
    check_independent_of(~mask, "Padding: an output depends on a step that is False in window.mask")


def _check_stepwise_acting(encoder: Encoder, observation_size: int, action_size: int) -> None:
    spec = Spec(
        features=tuple(map(str, range(observation_size))),
        centers=(0,) * observation_size,
        scales=(1,) * observation_size,
        action_low=(-1,) * action_size,
        action_high=(1,) * action_size,
    )
    actor = Actor(encoder, spec)
    context = encoder.context
    step_inputs = torch.randn(BATCH_SIZE, 2 * context + 2, actor.step_input_size)
    memory = actor.initial_memory(BATCH_SIZE)
    for step_count in range(1, context + 4):
        window_inputs = step_inputs[:, step_count - 1 : step_count - 1 + context]
        actual, memory = actor.step(window_inputs[:, -1], memory)
        if step_count in (1, 2, context, context + 3):
            window = actor.build_window(window_inputs, torch.full((BATCH_SIZE,), min(step_count, context)))
            expected = actor(window).view(BATCH_SIZE, context, -1)[:, -1]
            if not torch.allclose(actual, expected, atol=1e-4):
                raise ValueError("Acting: the module's step differs from its output at a window's last step")
