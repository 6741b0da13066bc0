"""The runs of the truck paper: its ablations, and its validation in the forward simulator."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd

import ecodrive as ed
from reproduction.harness import record_episode_statistics


@dataclass(frozen=True)
class Scale:
    """The computational budget of a reproduction.

    Attributes:
        seed_count: Seeds per configuration.
        first_stage_episodes: Episodes in the first stage, which covers ablations 1 to 3.
        later_stage_episodes: Episodes in each later stage, which are ablations 4 to 6.
        long_gru_episodes: Episodes for the GRU with a context of 100, whose updates take about 20 times as long.
        lap_count: The maximum number of HWFET laps in an episode.
        env_count: The size of the vector env.
        transitions_per_batch: The approximate size of an update. None selects the paper's 64 windows.
        default_ffn_steps: Env steps for the FFN with ecodrive's defaults.
        default_sequence_steps: Env steps for the GRU and the DT with ecodrive's defaults.
    """

    seed_count: int
    first_stage_episodes: int
    later_stage_episodes: int
    long_gru_episodes: int
    lap_count: int
    env_count: int
    transitions_per_batch: int | None
    default_ffn_steps: int
    default_sequence_steps: int


class Architecture(NamedTuple):
    actor: ed.Encoder
    critic: ed.Encoder


SCALES = {
    "quick": Scale(
        seed_count=1,
        first_stage_episodes=1,
        later_stage_episodes=1,
        long_gru_episodes=1,
        lap_count=1,
        env_count=1,
        transitions_per_batch=20,
        default_ffn_steps=1_000,
        default_sequence_steps=1_000,
    ),
    "reported": Scale(
        seed_count=2,
        first_stage_episodes=40,
        later_stage_episodes=12,
        long_gru_episodes=4,
        lap_count=10,
        env_count=4,
        transitions_per_batch=80,
        default_ffn_steps=2_000_000,
        default_sequence_steps=300_000,
    ),
    "full": Scale(
        seed_count=5,
        first_stage_episodes=500,
        later_stage_episodes=500,
        long_gru_episodes=500,
        lap_count=10,
        env_count=1,
        transitions_per_batch=None,
        default_ffn_steps=2_000_000,
        default_sequence_steps=1_300_000,
    ),
}
PAPER_BATCH_SIZE = 64
PAPER_LAP_COUNT = 10

# An agent's name is "<actor>-<critic>", and k is the actor's context length.
LONG_GRU_AGENT = "GRU-GRU, k=100"
SINGLE_LAP_AGENT = "FFN-FFN, 1 cycle"
SEQUENTIAL_SAMPLING_AGENT = "FFN-FFN, sequential"
# The slowest agents come first, which balances the load of the workers.
ARCHITECTURES = {
    "DT-GRU, k=100": Architecture(ed.DT(context=100), ed.GRU(context=10)),
    "GRU-GRU, k=10": Architecture(ed.GRU(context=10), ed.GRU(context=10)),
    LONG_GRU_AGENT: Architecture(ed.GRU(context=100), ed.GRU(context=100)),
    "FFN-FFN": Architecture(ed.FFN(), ed.FFN()),
    "DT-GRU, k=10": Architecture(ed.DT(context=10), ed.GRU(context=10)),
    "GRU-GRU, k=1": Architecture(ed.GRU(context=1), ed.GRU(context=1)),
    "GRU-FFN, k=1": Architecture(ed.GRU(context=1), ed.FFN()),
    "DT-GRU, k=1": Architecture(ed.DT(context=1), ed.GRU(context=1)),
    "DT-DT, k=1": Architecture(ed.DT(context=1), ed.DT(context=1)),
    SEQUENTIAL_SAMPLING_AGENT: Architecture(ed.FFN(), ed.FFN()),
    SINGLE_LAP_AGENT: Architecture(ed.FFN(), ed.FFN()),
}
# The agent that the paper selects for each type of network. Only these train beyond the first stage.
SELECTED_AGENTS = {"FFN": "FFN-FFN", "GRU": "GRU-GRU, k=10", "DT": "DT-GRU, k=100"}
# The stages of the curriculum, named for what they randomize.
STAGES = ("fixed", "SOC", "SOC and duration", "SOC, duration and power")
# The saved policy that each training regime of Table 3 evaluates.
POLICY_NAMES = {"paper, fixed": STAGES[0], "paper, varied": STAGES[-1], "defaults": "defaults"}


def get_policy_path(policy_directory, agent_name, seed, policy_name):
    return Path(policy_directory, agent_name, str(seed), policy_name)


def compute_batch_size(scale, context):
    """Return the number of windows in an update."""
    if scale.transitions_per_batch is None:
        return PAPER_BATCH_SIZE
    return min(PAPER_BATCH_SIZE, max(2, scale.transitions_per_batch // context))


def get_stage_settings(stage_index, lap_count):
    """Return a stage's env keywords. The preset randomizes the initial SOC and the demand unless they are set here."""
    settings = {"laps": (1, lap_count)}
    if stage_index < 1:
        settings["initial_soc"] = 0.85
    if stage_index < 2:
        settings["laps"] = (lap_count, lap_count)
    if stage_index < 3:
        settings["demand_scale"] = (1, 1)
    return settings


def get_episode_count(scale, agent_name, stage_index):
    if stage_index > 0:
        return scale.later_stage_episodes
    return scale.long_gru_episodes if agent_name == LONG_GRU_AGENT else scale.first_stage_episodes


def run_ablation(seed, agent, scale, policy_directory):
    """Train the agent named ``agent``, and return one row per episode. Weights and replay carry over between stages."""
    architecture = ARCHITECTURES[agent]
    preset = ed.presets.truck_paper(
        architecture.actor,
        architecture.critic,
        seed=seed,
        num_envs=scale.env_count,
        batch_size=compute_batch_size(scale, architecture.actor.context),
        sequential=agent == SEQUENTIAL_SAMPLING_AGENT,
    )
    lap_count = 1 if agent == SINGLE_LAP_AGENT else scale.lap_count
    lap_duration_s = ed.truck.cycle("hwfet").duration_s
    stages = STAGES if agent in SELECTED_AGENTS.values() else STAGES[:1]

    stage_tables = []
    for stage_index, stage in enumerate(stages):
        env_settings = get_stage_settings(stage_index, lap_count)
        envs = record_episode_statistics(ed.presets.truck_paper(num_envs=scale.env_count, **env_settings).envs)
        episode_count = get_episode_count(scale, agent, stage_index)
        step_count = round(episode_count * np.mean(env_settings["laps"]) * lap_duration_s)
        ed.train(preset.agent, envs, step_count, progress=False, **preset.training)
        preset.agent.policy.save(get_policy_path(policy_directory, agent, seed, stage))

        step_rewards = np.divide(envs.return_queue, envs.length_queue)
        episode_numbers = np.arange(len(step_rewards)) + 1
        stage_tables.append(pd.DataFrame({"stage": stage, "episode": episode_numbers, "step_reward": step_rewards}))
    return pd.concat(stage_tables, ignore_index=True)


def train_with_defaults(seed, network, scale, policy_directory):
    """Train a selected architecture with ecodrive's default env and hyperparameters."""
    agent_name = SELECTED_AGENTS[network]
    architecture = ARCHITECTURES[agent_name]
    envs = gym.make_vec("ecodrive/Truck-v0", 64)
    agent = ed.SAC(envs, architecture.actor, architecture.critic, seed=seed)
    step_count = scale.default_ffn_steps if network == "FFN" else scale.default_sequence_steps
    history = ed.train(agent, envs, step_count, progress=False)
    agent.policy.save(get_policy_path(policy_directory, agent_name, seed, "defaults"))
    return {"steps": step_count, "seconds": history.seconds.iloc[-1]}


def build_test_cycles(scale, hhddt_path):
    """Return the paper's test cycles by its names, with their laps reduced in proportion to ``scale.lap_count``."""

    def repeat_cycle(cycle, full_lap_count):
        return cycle.repeat(max(1, full_lap_count * scale.lap_count // PAPER_LAP_COUNT))

    cycles = {
        "HFET": repeat_cycle(ed.truck.cycle("hwfet"), 10),
        "US06": repeat_cycle(ed.truck.cycle("us06_highway"), 21),
    }
    if hhddt_path:
        cycles["HHDDT"] = repeat_cycle(ed.truck.Cycle.read(hhddt_path), 5)
    return cycles


def load_controllers(seed, training, policy_directory):
    """Return DP and the selected agents' policies from the regime ``training``, by name."""
    controllers = {"DP": ed.truck.DP()}
    for network, agent_name in SELECTED_AGENTS.items():
        policy_path = get_policy_path(policy_directory, agent_name, seed, POLICY_NAMES[training])
        controllers[network] = ed.Policy.load(policy_path)
    return controllers


def get_evaluation_settings(training):
    """Return the keywords for `evaluate` and `trace`. A DT conditions on rewards, so it needs those of its training."""
    reward = None if training == "defaults" else ed.truck.PaperReward()
    return {"forward": ed.truck.Forward(), "reward": reward}


def evaluate_controllers(seed, training, scale, policy_directory, hhddt_path):
    """Return one row per controller and test cycle, from the forward simulator."""
    controllers = load_controllers(seed, training, policy_directory)
    cycles = build_test_cycles(scale, hhddt_path)
    results = ed.truck.evaluate(controllers, list(cycles.values()), **get_evaluation_settings(training))
    return results.assign(cycle=list(cycles) * len(controllers))
