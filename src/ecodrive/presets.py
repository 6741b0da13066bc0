"""The papers' own settings."""

from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.vector import VectorEnv

from ecodrive import bus, truck
from ecodrive.rl.agents.sac import SAC
from ecodrive.rl.buffers.sequence import SequenceReplay
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.ffn import FFN
from ecodrive.rl.networks.gru import GRU
from ecodrive.rl.networks.transformer import DT

TEXTBOOK_SAC: dict[str, Any] = {
    "gamma": 0.99,
    "tau": 0.005,
    "entropy_per_action": -1.0,
    "halving_updates": None,
    "averaging_updates": 1,
    "leap": 0.0,
    "round_updates": 1,
}


class Preset(NamedTuple):
    """An experiment's parts. Run it with ``ed.train(preset.agent, preset.envs, steps, **preset.training)``.

    Attributes:
        agent: The untrained agent.
        envs: Its vector env.
        training: Keywords for `train`.
    """

    agent: SAC
    envs: VectorEnv
    training: dict[str, Any]


def truck_paper(
    actor: Encoder | None = None,
    critic: Encoder | None = None,
    *,
    seed: int = 0,
    num_envs: int = 1,
    sequential: bool = False,
    batch_size: int = 64,
    **env: Any,
) -> Preset:
    """Return the truck paper's SAC (Algorithm 1) with its hyperparameters (Table 2).

    The env has the paper's three features, its reward, and its randomization of HWFET's laps, demand and initial SOC.

    Args:
        actor: The actor's encoder; `FFN` by default.
        critic: The critic's encoder; `FFN` by default.
        seed: The agent's seed.
        num_envs: The size of the vector env.
        sequential: Whether each batch is one run of consecutive steps, as in the paper's first ablation.
        batch_size: Windows per update.
        **env: Keywords that replace those of the env.
    """
    env_settings: dict[str, Any] = {
        "cycles": [truck.cycle("hwfet")],
        "laps": (1, 10),
        "demand_scale": (0.5, 1.5),
        "initial_soc": (0.85, 0.75, 0.65, 0.55, 0.45),
        "slice_s": None,
        "features": truck.PAPER_FEATURES,
        "reward": truck.PaperReward(),
    }
    envs = gym.make_vec("ecodrive/Truck-v0", num_envs, **env_settings | env)
    encoder_types = {type(actor), type(critic)}
    agent = SAC(
        envs,
        actor,
        critic,
        seed=seed,
        batch_size=batch_size,
        learning_rate=1e-4,
        max_grad_norm=0.25 if GRU in encoder_types else None,
        **TEXTBOOK_SAC,
    )
    if DT in encoder_types:
        steps_per_update = 50
    elif GRU in encoder_types:
        steps_per_update = 25
    else:
        steps_per_update = 5
    replay = SequenceReplay(envs, sequential=sequential)
    return Preset(agent, envs, {"updates_per_step": 1 / steps_per_update, "replay": replay})


def bus_paper(*, seed: int = 0, num_envs: int = 1, **env: Any) -> Preset:
    """Return the bus paper's SAC (Table 5), on its 13 features, its reward (Eq. 6) and its energy model (Eq. 7).

    Args:
        seed: The agent's seed.
        num_envs: The size of the vector env.
        **env: Keywords that replace those of the env.
    """
    env_settings: dict[str, Any] = {"bus": bus.Bus.paper(), "features": bus.PAPER_FEATURES, "reward": bus.PaperReward()}
    envs = gym.make_vec("ecodrive/Bus-v0", num_envs, **env_settings | env)
    encoder = FFN(hidden=(256, 256))
    agent = SAC(
        envs, encoder, encoder, seed=seed, batch_size=128, learning_rate=3e-4, initial_temperature=0.1, **TEXTBOOK_SAC
    )
    return Preset(agent, envs, {"updates_per_step": 1.0, "replay": SequenceReplay(envs, capacity=100_000)})
