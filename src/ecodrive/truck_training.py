"""Policy iteration for the truck, which uses the problem's structure to learn much faster than a general agent.

One second barely changes the stored energy, so running and not running lead to the same later observations, apart from
``engine_on``. One rollout thus evaluates both choices in every second. With ``p_on`` and ``p_off`` the policy's
probabilities of running in second ``t`` if the engine ran before or did not, the advantage ``D`` of running is:

    D_t = saving_t + A_t+1
    A_t = (p_on - p_off) D_t + p_off start_fuel_g        the value of an engine that already runs

``saving`` is that of ECMS at the factor which the true rest of the trip implies. The policy improves by logistic
regression on the sign of ``D`` (less the start's fuel if the engine is off), weighted by its size.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm.auto import trange

from ecodrive.core.validation import check_int
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl.buffers.sequence import RETURN_DECAY
from ecodrive.rl.engine.devices import use_torch_seed
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.ffn import FFN
from ecodrive.rl.networks.mlp import EnsembleMLP
from ecodrive.rl.policy import Policy
from ecodrive.truck.env import TruckVectorEnv
from ecodrive.truck.hindsight import compute_hindsight_optima
from ecodrive.truck.powertrain.series_hybrid import encode_actions

ROLLOUT_S = 900
# Neighbouring seconds are nearly the same sample, so only every SAMPLE_INTERVAL_S-th is kept.
SAMPLE_INTERVAL_S = 4
RETAINED_ROLLOUT_COUNT = 10
UPDATES_PER_ITERATION = 200
BATCH_SIZE = 1_024
LEARNING_RATE = 8e-3
OPERATING_POINT_WEIGHT = 0.25
# The evaluated policy runs with the probability sigmoid(LOGIT_GAIN * logit), close to the final, deterministic one.
LOGIT_GAIN = 4.0
# In the final actor, a negative logit lowers the speed action with this gain, which turns the engine off.
GATE_GAIN = 1e4
# Added before a ReLU and subtracted after it, so that it passes the operating point unchanged.
RELU_OFFSET = 20.0
EXPLORATION_STD = 0.25


class _Samples(NamedTuple):
    """Observations, the advantage ``D`` of running, and the best action of a running engine."""

    observations: Tensor
    advantages_g: Tensor
    running_actions: Tensor


def train_truck_policy(
    envs: AnyEnv | Sequence[AnyEnv],
    iterations: int = 40,
    *,
    hidden: Sequence[int] = (64, 64),
    seed: int = 0,
    progress: bool = True,
) -> Policy:
    """Train a feed-forward truck policy by policy iteration on when the engine runs.

    It minimizes fuel and ignores the env's reward. Each iteration takes 900 steps of the vector env, so use about 256
    sub-envs. The manual's page "Preview and MPC" gives the equations.

    Args:
        envs: An unwrapped truck vector env whose features include ``engine_on``. Several with the same features and
            truck are used in turn, such as one for each kind of preview.
        iterations: The number of rollouts, each followed by 200 gradient steps.
        hidden: The sizes of the ReLU layers. The policy has one more layer of 3 units, which switches the engine.
        seed: Fixes the initial weights, the episodes and the batches.
        progress: Whether to show a progress bar.

    Returns:
        A policy like that of any agent.

    Raises:
        TypeError: If ``envs`` holds anything but a `TruckVectorEnv`.
        ValueError: If an argument is out of range, or the envs differ in features or truck, or lack ``engine_on``.
    """
    check_int("iterations", iterations)
    check_int("seed", seed, 0)
    encoder = FFN((*hidden, 3))
    env_list = _validate_envs(envs)
    spec = env_list[0].agent_spec
    rng = np.random.default_rng(seed)
    with use_torch_seed(seed):
        # Its outputs are the logit of running, and the running engine's two actions before the tanh.
        network = EnsembleMLP(1, spec.observation_size, *encoder.hidden)
        actor = Actor(encoder, spec)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)

    rollouts: deque[_Samples] = deque(maxlen=RETAINED_ROLLOUT_COUNT)
    for iteration in trange(iterations, disable=not progress):
        env = env_list[iteration % len(env_list)]
        rollouts.append(_evaluate_policy(network, env, rng))
        samples = _Samples(*map(torch.cat, zip(*rollouts, strict=True)))
        for update in range(UPDATES_PER_ITERATION):
            remaining_fraction = 1 - (iteration + update / UPDATES_PER_ITERATION) / iterations
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * remaining_fraction
            indices = torch.from_numpy(rng.integers(len(samples.observations), size=BATCH_SIZE))
            optimizer.zero_grad()
            _compute_loss(network, env, _Samples(*(field[indices] for field in samples))).backward()
            optimizer.step()

    _copy_into_actor(network, actor)
    return Policy(spec, encoder, actor, RETURN_DECAY)


def _validate_envs(envs: AnyEnv | Sequence[AnyEnv]) -> list[TruckVectorEnv]:
    candidates = list(envs) if isinstance(envs, Sequence) else [envs]
    env_list = [env for env in candidates if isinstance(env, TruckVectorEnv)]
    if not env_list or len(env_list) < len(candidates):
        raise TypeError(f"envs must come from gym.make_vec('ecodrive/Truck-v0', ...) without wrappers, got {envs!r}")
    spec = env_list[0].agent_spec
    if any(env.agent_spec != spec or env.agent_spec.vehicle != spec.vehicle for env in env_list):
        raise ValueError("All envs must have the same features and the same truck")
    if "engine_on" not in spec.features:
        raise ValueError(f"The features must include engine_on, got {', '.join(spec.features)}")
    return env_list


def _compute_outputs(network: EnsembleMLP, env: TruckVectorEnv, observations: Tensor) -> Tensor:
    """Return the network's outputs with the engine off (index 0) and running (index 1), ``(2, rows, 3)``."""
    spec = env.agent_spec
    column = spec.features.index("engine_on")
    inputs = observations.repeat(2, 1, 1)
    for engine_on in (0, 1):
        inputs[engine_on, :, column] = (engine_on - spec.centers[column]) / spec.scales[column]
    return network(inputs.flatten(0, 1)).view(2, len(observations), 3)


@torch.no_grad()
def _evaluate_policy(network: EnsembleMLP, env: TruckVectorEnv, rng: np.random.Generator) -> _Samples:
    """Run one rollout with the deterministic policy, and compute ``D`` backward along it."""
    simulator = env.simulator
    shape = (ROLLOUT_S, env.num_envs)
    observations = np.empty((ROLLOUT_S + 1, env.num_envs, env.agent_spec.observation_size), np.float32)
    logits = np.empty((ROLLOUT_S, 2, env.num_envs), np.float32)
    savings_g = np.empty(shape)
    powers_w = np.empty(shape)
    can_run = np.empty(shape, bool)
    is_truncated = np.empty(shape, bool)

    observations[0], _ = env.reset(seed=int(rng.integers(2**31)))
    has_ended = np.zeros(env.num_envs, bool)
    for step in range(ROLLOUT_S):
        outputs = _compute_outputs(network, env, torch.from_numpy(observations[step])).numpy()
        logits[step] = outputs[..., 0]
        savings_g[step], powers_w[step] = compute_hindsight_optima(
            simulator.powertrain, simulator.cost_to_go, env.state
        )
        # The step after an episode's end only resets the env.
        can_run[step] = (env.quantities.engine_allowed > 0) & ~has_ended
        chosen = np.where(env.quantities.engine_on[:, None] > 0, outputs[1], outputs[0])
        actions = np.where(chosen[:, :1] > 0, np.tanh(chosen[:, 1:]), -1.0)
        observations[step + 1], _, terminated, is_truncated[step], _ = env.step(actions)
        has_ended = terminated | is_truncated[step]

    probabilities = torch.from_numpy(LOGIT_GAIN * logits).sigmoid().numpy() * can_run[:, None]
    advantages_g = _compute_advantages_g(savings_g, probabilities, is_truncated, env.truck.start_fuel_g)
    is_kept = can_run & (rng.random(shape) < 1 / SAMPLE_INTERVAL_S)
    running_actions = encode_actions(simulator.powertrain, powers_w[is_kept])
    arrays = (observations[:-1][is_kept], advantages_g[is_kept], running_actions)
    return _Samples(*(torch.from_numpy(array).float() for array in arrays))


def _compute_advantages_g(
    savings_g: np.ndarray, probabilities: np.ndarray, is_truncated: np.ndarray, start_fuel_g: float
) -> np.ndarray:
    """Return ``D`` over steps and envs. Where the future is cut off, ``A`` is taken as half the start's fuel."""
    advantages_g = np.empty_like(savings_g)
    running_value_g = np.full(savings_g.shape[1], start_fuel_g / 2)
    for step in reversed(range(len(savings_g))):
        advantages_g[step] = savings_g[step] + np.where(is_truncated[step], start_fuel_g / 2, running_value_g)
        start_probability, continue_probability = probabilities[step]
        running_value_g = (continue_probability - start_probability) * advantages_g[step]
        running_value_g += start_probability * start_fuel_g
    return advantages_g


def _compute_loss(network: EnsembleMLP, env: TruckVectorEnv, batch: _Samples) -> Tensor:
    """Return the weighted logistic loss of running, plus the squared error of the operating point where it runs."""
    outputs = _compute_outputs(network, env, batch.observations)
    logits = outputs[..., 0]
    advantages_g = torch.stack([batch.advantages_g - env.truck.start_fuel_g, batch.advantages_g])
    weights = advantages_g.abs() / float(env.quantities.best_fuel_g[0])
    switching_loss = (weights * F.softplus(-advantages_g.sign() * logits)).mean()
    squared_errors = (outputs[..., 1:].tanh() - batch.running_actions).square().sum(-1)
    operating_point_loss = (logits.detach().sigmoid() * squared_errors).mean()
    return switching_loss + OPERATING_POINT_WEIGHT * operating_point_loss


@torch.no_grad()
def _copy_into_actor(network: EnsembleMLP, actor: Actor) -> None:
    """Make the actor's mean ``(speed - relu(-GATE_GAIN * logit), torque)``, from the network's three outputs."""
    for index in range(len(network.parameter_names)):
        for target, source in zip(actor.head.get_layer(index), network.get_layer(index), strict=True):
            target.copy_(source)
    gate_weight, gate_bias = actor.head.get_layer(-2)
    gate_weight[..., 0] *= -GATE_GAIN
    gate_bias[..., 0] *= -GATE_GAIN
    gate_bias[..., 1:] += RELU_OFFSET
    output_weight, output_bias = actor.head.get_layer(-1)
    output_weight[0, :, :2] = torch.tensor([[-1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    output_bias[..., :2] = -RELU_OFFSET
    actor.set_constant_std(EXPLORATION_STD)
