import pickle
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from fixtures import (
    ROOT_DIRECTORY,
    SMALL_ENCODERS,
    ConstantController,
    ConstantRewardEnv,
    CounterEnv,
    has_same_weights,
    load_example_agent_type,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ecodrive as ed

SMALL_FFN = SMALL_ENCODERS["ffn"]


class MinimalAgent:
    """Has only the members of the protocol, and remembers the actions that it finds in the buffer."""

    def __init__(self, env):
        self.spec = ed.Spec.of(env)
        self.policy = ConstantController(2.0)

    def start_exploration(self, envs):
        return self.policy.start(envs)

    def update(self, replay, count=1):
        self.stored_actions = replay.sample(np.random.default_rng(0), 4).actions
        return {"own_metric": torch.tensor(3.0), "per_update": np.arange(count)}


def test_a_minimal_agent_gets_normalized_actions_metrics_and_tensorboard(tmp_path):
    env = CounterEnv(bound=4)
    agent = MinimalAgent(env)
    assert isinstance(agent, ed.Agent)
    options = {"warmup_steps": 15, "updates_per_step": 2, "log_every": 10, "progress": False}
    history = ed.train(agent, env, 30, tensorboard=tmp_path, **options)
    assert agent.stored_actions.tolist() == [[0.5]] * 4
    assert history.updates.tolist() == [0, 12, 32]
    assert history[["own_metric", "per_update"]].dropna().to_numpy().tolist() == [[3, 0.5]] * 2
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("own_metric")
    assert [(event.step, event.value) for event in events] == [(20, 3), (30, 3)]


def test_a_checkpoint_without_state_dict_raises_at_once(tmp_path):
    with pytest.raises(TypeError, match="state_dict"):
        ed.train(MinimalAgent(CounterEnv()), CounterEnv(), 10**9, checkpoint=tmp_path)


def test_the_example_agent_solves_pendulum():
    env = gym.make("Pendulum-v1")
    agent = load_example_agent_type()(env)
    ed.train(agent, env, 6_000, progress=False)
    assert ed.episode_returns(agent.policy, gym.make_vec("Pendulum-v1", 20), 20).mean() > -250
    assert len((ROOT_DIRECTORY / "examples" / "own_agent.py").read_text().splitlines()) < 80


@pytest.mark.parametrize("field", ["observation", "reward"])
def test_a_non_finite_env_value_is_named_in_the_error(field):
    env = ConstantRewardEnv(**{field: np.nan})
    with pytest.raises(FloatingPointError, match=field):
        ed.train(ed.SAC(env), env, 10, progress=False)


def test_a_non_finite_loss_is_named_in_the_error():
    env = ConstantRewardEnv(reward=1e30)
    with pytest.raises(FloatingPointError, match="critic_loss"):
        ed.train(ed.SAC(env), env, 10, warmup_steps=2, progress=False)


def test_evaluation_and_callbacks_follow_their_periods():
    history = ed.train(
        ed.SAC(CounterEnv()),
        CounterEnv(),
        1_000,
        log_every=10,
        evaluate=lambda policy: 7.0,
        evaluate_every=20,
        callbacks=[lambda agent, row: row["step"] >= 40],
    )
    assert history.step.tolist() == [10, 20, 30, 40]
    assert history.dropna(subset="evaluation").step.tolist() == [20, 40]
    assert len(ed.plot_learning(history).axes[0].lines[0].get_xdata()) == 4


@pytest.mark.parametrize(
    "make_env",
    [CounterEnv, lambda: gym.make_vec("Pendulum-v1", 2), lambda: gym.make("ecodrive/Bus-v0")],
    ids=["single", "vector", "native"],
)
def test_evaluating_on_the_training_env_raises_value_error(make_env):
    env = make_env()
    with pytest.raises(ValueError, match="env of its own"):
        ed.train(ed.SAC(env), env, 20, evaluate=lambda policy: ed.episode_returns(policy, env, 1)[0], progress=False)
    assert env.reset()[0] is not None


def test_evaluating_on_a_copy_of_the_training_env_changes_nothing():
    def train_with(**options):
        env = CounterEnv(length=7)
        agent = ed.SAC(env, SMALL_FFN, SMALL_FFN)
        if options:
            options["evaluate"] = lambda policy: ed.episode_returns(policy, deepcopy(env), 1)[0]
        ed.train(agent, env, 30, warmup_steps=10, progress=False, **options)
        return agent

    assert has_same_weights(train_with(evaluate_every=5), train_with())


class ImageEnv(ConstantRewardEnv):
    observation_space = gym.spaces.Box(0, 255, (84, 84, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = np.zeros((84, 84, 3), np.uint8)
        return self.observation, {}


def test_a_short_run_on_images_needs_little_memory():
    agent = ed.SAC(ImageEnv(), ed.FFN(hidden=(2,)), ed.FFN(hidden=(2,)))
    ed.train(agent, ImageEnv(), 20, progress=False)
    assert sum(value.nbytes for value in vars(agent.replay).values() if isinstance(value, np.ndarray)) < 10e6


def test_the_policy_records_the_vehicle_that_it_last_trained_on(tmp_path):
    light_bus = ed.bus.Bus(mass_kg=9_000)
    agent = ed.SAC(gym.make_vec("ecodrive/Bus-v0", 1), SMALL_FFN, SMALL_FFN)
    ed.train(agent, gym.make_vec("ecodrive/Bus-v0", 1, bus=light_bus), 5, progress=False)
    agent.policy.save(tmp_path)
    controllers = {"sac": ed.Policy.load(tmp_path)}
    assert ed.bus.evaluate(controllers, 1).equals(ed.bus.evaluate(controllers, 1, bus=light_bus))


class TensorAgent(MinimalAgent):
    """Passes on tensors that require a gradient."""

    def update(self, replay, count=1):
        td_errors = torch.tensor([2.0, 4.0], requires_grad=True)
        replay.update_priorities(np.arange(2), td_errors)
        return {"losses": list(td_errors), "step": td_errors[0].bfloat16()}


def test_metrics_and_td_errors_may_be_tensors_with_gradients():
    env = CounterEnv()
    replay = ed.PrioritizedReplay(env, 10, alpha=1)
    history = ed.train(TensorAgent(env), env, 5, warmup_steps=5, replay=replay, progress=False)
    assert history[["step", "losses", "agent_step"]].to_numpy().tolist() == [[5, 3, 2]]
    assert replay.state_dict()["priorities"] == pytest.approx([2, 4, 1, 1, 1])


def test_device_for_an_agent_without_to_raises_type_error():
    with pytest.raises(TypeError, match=r"to\(device\)"):
        ed.train(MinimalAgent(CounterEnv()), CounterEnv(), 10, device="cpu")


def test_an_evaluation_score_named_step_does_not_change_the_schedule():
    env = CounterEnv()
    history = ed.train(MinimalAgent(env), env, 20, evaluate=lambda _: {"step": 1}, evaluate_every=10, progress=False)
    assert history[["step", "evaluation_step"]].to_numpy().tolist() == [[10, 1], [20, 1]]


@pytest.mark.parametrize("copy_env", [deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_an_env_copied_in_a_callback_may_not_be_reset_during_its_own_training(copy_env):
    env = CounterEnv()
    copies = []
    ed.train(MinimalAgent(env), env, 5, callbacks=[lambda *_: copies.append(copy_env(env))], progress=False)
    (env_copy,) = copies
    env_copy.reset(seed=0)
    assert (env_copy.episode, env.episode) == (0, 1)
    with pytest.raises(ValueError, match="env of its own"):
        ed.train(MinimalAgent(env), env_copy, 5, callbacks=[lambda *_: env_copy.reset()], progress=False)
