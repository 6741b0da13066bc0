"""The runs of the bus paper: offline learning, online learning, and the comparison with the Krauss driver."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from common import LAYOUTS
from stable_baselines3 import PPO, TD3
from stable_baselines3.common.noise import NormalActionNoise

import ecodrive as ed
from reproduction.harness import record_episode_statistics


@dataclass(frozen=True)
class Scale:
    """The computational budget of a reproduction.

    Attributes:
        seed_count: Seeds per configuration.
        offline_updates: Updates of QDT.
        online_steps: Env steps for each of SAC, PPO and TD3 with the paper's settings.
        interval_s: The control interval with the paper's settings.
        training_backend: The back end for training with the paper's settings. Evaluation always uses SUMO.
        default_steps: Env steps for SAC with ecodrive's defaults.
        evaluation_runs: Paired runs per layout.
    """

    seed_count: int
    offline_updates: int
    online_steps: int
    interval_s: float
    training_backend: str
    default_steps: int
    evaluation_runs: int


SCALES = {
    "quick": Scale(
        seed_count=1,
        offline_updates=10,
        online_steps=520,
        interval_s=1.0,
        training_backend="native",
        default_steps=1_000,
        evaluation_runs=2,
    ),
    "reported": Scale(
        seed_count=3,
        offline_updates=4_000,
        online_steps=25_000,
        interval_s=1.0,
        training_backend="native",
        default_steps=2_000_000,
        evaluation_runs=10,
    ),
    "full": Scale(
        seed_count=5,
        offline_updates=20_000,
        online_steps=300_000,
        interval_s=0.1,
        training_backend="sumo",
        default_steps=2_000_000,
        evaluation_runs=10,
    ),
}
CORRIDORS = [ed.bus.corridor(layout) for layout in LAYOUTS]
TEST_EPISODE_COUNT = 60

# Each experiment runs with the paper's settings and with ecodrive's defaults.
SETTINGS_NAMES = ("paper", "defaults")
OFFLINE_REWARDS = {"paper": ed.bus.OfflineReward(time_kw=0, measured_power=True), "defaults": ed.bus.OfflineReward()}
EVALUATED_LEARNERS = {"paper": "SAC", "defaults": "defaults"}
BUS_MODELS = {"paper": ed.bus.Bus.paper(), "defaults": ed.bus.Bus()}


def load_logs(log_path):
    """Return the logs at ``log_path``, or four synthetic missions if it is None."""
    return ed.bus.read_logs(log_path) if log_path else ed.bus.synthetic_logs(4)


def train_offline(seed, settings, scale, log_path):
    """Return the paper's Table 3, which compares QDT with the logged drivers. Every fourth log is held out for it."""
    logs = load_logs(log_path)
    is_held_out = logs.log.isin(logs.log.unique()[::-4])
    training_logs = logs[~is_held_out]
    bus = ed.bus.calibrate(training_logs)
    episodes = ed.bus.episodes(training_logs, bus, OFFLINE_REWARDS[settings])
    qdt = ed.QDT(episodes.spec, seed=seed)
    qdt.fit(episodes, scale.offline_updates, progress=False)
    results = ed.bus.evaluate_on_logs({"QDT": qdt.policy}, logs[is_held_out], bus)
    return ed.bus.summarise_on_logs(results).rename_axis("controller")


def train_online(seed, learner, scale, policy_directory):
    """Train ``learner``, which is "SAC", "PPO" or "TD3" with the paper's settings, or "defaults" for ecodrive's SAC."""
    policy_path = Path(policy_directory, learner, str(seed))
    if learner == "defaults":
        return _train_with_defaults(seed, scale, policy_path)
    return _train_with_paper_settings(seed, learner, scale, policy_path)


def _train_with_defaults(seed, scale, policy_path):
    envs = gym.make_vec("ecodrive/Bus-v0", 64, corridor=CORRIDORS)
    agent = ed.SAC(envs, seed=seed)
    history = ed.train(agent, envs, scale.default_steps, progress=False)
    agent.policy.save(policy_path)
    return {"seconds": history.seconds.iloc[-1]}


def _train_with_paper_settings(seed, learner, scale, policy_path):
    """Return one row per training episode, each with the final policy's mean return on the test episodes."""
    env_settings = {"corridor": CORRIDORS, "interval_s": scale.interval_s}
    preset = ed.presets.bus_paper(seed=seed, backend=scale.training_backend, **env_settings)
    with closing(record_episode_statistics(preset.envs)) as envs:
        if learner == "SAC":
            ed.train(preset.agent, envs, scale.online_steps, progress=False, **preset.training)
            controller = preset.agent.policy
            controller.save(policy_path)
        else:
            model = _build_sb3_model(learner, envs, seed)
            model.learn(scale.online_steps)
            controller = ed.sb3.make_controller(model, envs)

    test_envs = ed.presets.bus_paper(num_envs=TEST_EPISODE_COUNT, **env_settings).envs
    test_returns = ed.episode_returns(controller, test_envs, TEST_EPISODE_COUNT, seed=1_000)
    return pd.DataFrame(
        {"step": np.cumsum(envs.length_queue), "return": envs.return_queue, "final_return": test_returns.mean()}
    )


def _build_sb3_model(learner, envs, seed):
    """Return PPO or TD3 with those of the paper's SAC hyperparameters (Table 5) that apply, and else SB3's defaults."""
    shared_settings = {
        "policy": "MlpPolicy",
        "env": ed.sb3.make_vec_env(envs),
        "policy_kwargs": {"net_arch": [256, 256]},
        "learning_rate": 3e-4,
        "batch_size": 128,
        "seed": seed,
        "device": "cpu",
    }
    if learner == "PPO":
        return PPO(**shared_settings)
    action_noise = NormalActionNoise(mean=np.zeros(1), sigma=np.full(1, 0.1))
    return TD3(buffer_size=100_000, learning_starts=500, action_noise=action_noise, **shared_settings)


def load_controllers(seed, settings, policy_directory):
    """Return the trained SAC policy and the Krauss driver, by name."""
    policy = ed.Policy.load(Path(policy_directory, EVALUATED_LEARNERS[settings], str(seed)))
    return {"SAC": policy, "Krauss": ed.bus.Krauss()}


def get_evaluation_settings(settings):
    """Return the env keywords for `evaluate` and `trace`."""
    return {"bus": BUS_MODELS[settings], "backend": "sumo"}


def compare_with_krauss(seed, settings, layout, scale, policy_directory):
    """Return the paired comparison of SAC with the Krauss driver. The runs are the same for every seed."""
    controllers = load_controllers(seed, settings, policy_directory)
    corridor = ed.bus.corridor(layout)
    env_settings = get_evaluation_settings(settings)
    results = ed.bus.evaluate(controllers, scale.evaluation_runs, corridor=corridor, **env_settings)
    comparison = ed.bus.compare(results, "Krauss", ["energy_kwh", "time_s"])
    return comparison.assign(violations=results.violations.sum())
