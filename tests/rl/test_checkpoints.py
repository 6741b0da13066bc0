import os
import signal
from dataclasses import dataclass
from itertools import count, product

import gymnasium as gym
import numpy as np
import pytest
import torch
from fixtures import SMALL_ENCODERS, ConstantController, CounterEnv, has_same_weights, load_example_agent_type

import ecodrive as ed

SHORT_TRIP = ed.truck.Cycle(ed.truck.cycle("us06").speed[:40])
SHORT_CORRIDOR = ed.bus.Corridor(150, [60], [ed.bus.Signal(100, 20, 10)])


def make_pendulums():
    return gym.make_vec("Pendulum-v1", 3)


def make_trucks(**settings):
    return gym.make_vec("ecodrive/Truck-v0", 3, cycles=[SHORT_TRIP], **settings)


def make_buses():
    return gym.make_vec("ecodrive/Bus-v0", 3, corridor=SHORT_CORRIDOR)


def train_agent(
    checkpoint, steps, envs=None, *, actor="ffn", critic="ffn", agent_type=ed.SAC, replay_type=None, seed=0, **options
):
    envs = envs or make_pendulums()
    agent = agent_type(envs, SMALL_ENCODERS[actor], SMALL_ENCODERS[critic], batch_size=8, n_step=2, seed=seed)
    options |= {"warmup_steps": 30, "updates_per_step": 0.11, "progress": False}
    replay = (replay_type or ed.SequenceReplay)(envs, 100)
    agent.history = ed.train(agent, envs, steps, checkpoint=checkpoint, replay=replay, **options)
    return agent


@pytest.mark.parametrize(
    ("agent_type", "actor", "critic"),
    [*product([ed.SAC], SMALL_ENCODERS, SMALL_ENCODERS), *((ed.TD3, name, name) for name in SMALL_ENCODERS)],
)
def test_every_encoder_pair_saves_loads_and_resumes_bit_for_bit(tmp_path, agent_type, actor, critic):
    options = {"agent_type": agent_type, "actor": actor, "critic": critic}
    expected = train_agent(None, 180, **options)
    assert not has_same_weights(train_agent(tmp_path, 90, **options), expected)
    assert has_same_weights(train_agent(tmp_path, 180, **options), expected)
    expected.save(tmp_path / "agent")
    assert has_same_weights(agent_type.load(tmp_path / "agent"), expected)
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".json", ".safetensors"}


@pytest.mark.parametrize(
    "make_envs",
    [
        make_trucks,
        make_buses,
        lambda: gym.make("ecodrive/Truck-v0", cycles=[SHORT_TRIP]),
        lambda: gym.wrappers.vector.NormalizeObservation(make_trucks()),
    ],
    ids=["truck", "bus", "single", "wrapped"],
)
def test_vehicles_resume_bit_for_bit_with_priorities(tmp_path, make_envs):
    options = {"replay_type": ed.PrioritizedReplay, "actor": "dt", "critic": "gru"}
    train_agent(tmp_path, 150, make_envs(), **options)
    resumed = train_agent(tmp_path, 300, make_envs(), **options)
    assert has_same_weights(resumed, train_agent(None, 300, make_envs(), **options))


@pytest.mark.parametrize("make_envs", [make_trucks, make_buses])
def test_resuming_a_vehicle_replays_no_actions(tmp_path, monkeypatch, make_envs):
    train_agent(tmp_path, 150, make_envs())
    envs = make_envs()
    monkeypatch.setattr(type(envs.simulator), "step", lambda *_: pytest.fail("the env was stepped"))
    assert train_agent(tmp_path, 150, envs).updates > 0


class SocChangeReward:
    def __init__(self):
        self.previous_soc = 0.0

    def __call__(self, quantities):
        soc_change = quantities.soc - self.previous_soc
        self.previous_soc = quantities.soc.copy()
        return soc_change


def test_a_reward_with_state_resumes_bit_for_bit(tmp_path):
    train_agent(tmp_path, 90, make_trucks(reward=SocChangeReward()))
    resumed = train_agent(tmp_path, 180, make_trucks(reward=SocChangeReward()))
    assert has_same_weights(resumed, train_agent(None, 180, make_trucks(reward=SocChangeReward())))


def test_a_plain_torch_agent_resumes_bit_for_bit(tmp_path):
    agent_type = load_example_agent_type()

    def train_until(steps, checkpoint=None, **settings):
        env = gym.make("Pendulum-v1")
        agent = agent_type(env, **settings)
        ed.train(agent, env, steps, warmup_steps=10, checkpoint=checkpoint, progress=False)
        return torch.nn.utils.parameters_to_vector(agent.online.parameters())

    train_until(20, tmp_path)
    with pytest.raises(ed.LoadError, match=r"gamma=0\.98 instead of 0\.5"):
        train_until(40, tmp_path, gamma=0.5)
    assert torch.equal(train_until(40, tmp_path), train_until(40))


@pytest.mark.parametrize("failing_write", range(1, 6))
def test_a_run_that_fails_while_saving_resumes(tmp_path, monkeypatch, failing_write):
    write_numbers = count(1)

    def truncate_and_fail(descriptor):
        if next(write_numbers) == failing_write:
            os.ftruncate(descriptor, 10)
            raise OSError("disk full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
        patch.setattr(os, "fsync", truncate_and_fail)
        train_agent(tmp_path, 180, checkpoint_every=45)
    assert has_same_weights(train_agent(tmp_path, 180, checkpoint_every=45), train_agent(None, 180))


@pytest.fixture
def default_sigint_handler():
    """A process that was started in the background ignores SIGINT."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def raise_keyboard_interrupt():
    raise KeyboardInterrupt


@pytest.mark.usefixtures("default_sigint_handler")
@pytest.mark.parametrize("interrupt", [lambda: signal.raise_signal(signal.SIGINT), raise_keyboard_interrupt])
@pytest.mark.parametrize("make_envs", [make_pendulums, make_trucks])
def test_ctrl_c_inside_an_env_step_writes_a_consistent_checkpoint(tmp_path, monkeypatch, make_envs, interrupt):
    envs = make_envs()
    original_step = type(envs).step
    step_numbers = count(1)

    def step_and_interrupt(self, actions):
        result = original_step(self, actions)
        if next(step_numbers) == 34:
            interrupt()
        return result

    step_and_interrupt.__module__ = original_step.__module__
    options = {"actor": "gru", "checkpoint_every": 60, "log_every": 60}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(envs), "step", step_and_interrupt)
        train_agent(tmp_path, 180, envs, **options)
    assert ed.SAC.load(tmp_path).updates >= 7
    resumed = train_agent(tmp_path, 180, make_envs(), **options)
    expected = train_agent(None, 180, make_envs(), **options)
    assert has_same_weights(resumed, expected)
    np.testing.assert_allclose(resumed.history.drop(columns="seconds"), expected.history.drop(columns="seconds"))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_file_as_checkpoint_raises_before_training(tmp_path):
    (tmp_path / "notes").write_text("mine")
    agent = ed.SAC(CounterEnv())
    with pytest.raises(NotADirectoryError, match="notes"):
        ed.train(agent, CounterEnv(), 20, warmup_steps=10, checkpoint=tmp_path / "notes", progress=False)
    assert agent.updates == 0


def test_a_second_trainer_on_the_same_directory_is_refused(tmp_path):
    def start_second_trainer(agent, row):
        with pytest.raises(RuntimeError, match="Another run"):
            train_agent(tmp_path, 60)

    first_agent = train_agent(tmp_path, 60, callbacks=[start_second_trainer])
    assert has_same_weights(ed.SAC.load(tmp_path), first_agent)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truck": ed.truck.Truck(start_fuel_g=11)}, "start_fuel_g=10 instead of 11"),
        ({"reward": ed.truck.PricedReward(correction_g_per_kwh=41)}, "correction_g_per_kwh=0.0 instead of 41"),
        ({"reward": lambda quantities: -quantities.fuel_g}, "reward"),
        ({"target_soc": 0.2}, "target_soc"),
    ],
)
def test_a_changed_vehicle_or_reward_is_refused(tmp_path, changes, message):
    train_agent(tmp_path, 60, make_trucks())
    with pytest.raises(ed.LoadError, match=message):
        train_agent(tmp_path, 120, make_trucks(**changes))


def test_a_changed_reward_function_is_refused(tmp_path):
    train_agent(tmp_path, 60, make_trucks(reward=lambda quantities: -quantities.fuel_g))
    with pytest.raises(ed.LoadError, match="reward"):
        train_agent(tmp_path, 120, make_trucks(reward=lambda quantities: -quantities.fuel_g - quantities.started))


class BonusEnv(CounterEnv):
    def __init__(self, bonus):
        super().__init__(length=100)
        self.bonus = bonus

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.bonus * (self.time == 5), *rest


def test_another_env_that_differs_only_in_an_early_reward_is_refused(tmp_path):
    train_agent(tmp_path, 60, BonusEnv(0))
    with pytest.raises(ed.LoadError, match="does not repeat"):
        train_agent(tmp_path, 120, BonusEnv(1))


def test_another_seed_is_refused_and_the_checkpoint_is_kept(tmp_path):
    first_agent = train_agent(tmp_path, 60)
    with pytest.raises(ed.LoadError, match="seed=0 instead of 1"):
        train_agent(tmp_path, 120, seed=1)
    assert has_same_weights(ed.SAC.load(tmp_path), first_agent)


def test_policy_load_returns_the_latest_save_of_any_kind(tmp_path):
    def act(policy):
        return policy.start()(np.ones(3)).item()

    early_policy = train_agent(tmp_path, 60).policy
    early_policy.save(tmp_path)
    late_policy = train_agent(tmp_path, 120).policy
    assert act(ed.Policy.load(tmp_path)) == act(late_policy) != act(early_policy)
    early_policy.save(tmp_path)
    assert act(ed.Policy.load(tmp_path)) == act(early_policy)


@pytest.mark.usefixtures("default_sigint_handler")
def test_ctrl_c_that_breaks_the_envs_workers_writes_a_checkpoint(tmp_path, monkeypatch):
    original_step = CounterEnv.step

    def step_or_fail(self, action):
        if self.time == 50:
            signal.raise_signal(signal.SIGINT)
            raise BrokenPipeError
        return original_step(self, action)

    with monkeypatch.context() as patch, pytest.raises(BrokenPipeError):
        patch.setattr(CounterEnv, "step", step_or_fail)
        train_agent(tmp_path, 90, CounterEnv(100))
    assert ed.SAC.load(tmp_path).updates == 2
    assert has_same_weights(train_agent(tmp_path, 90, CounterEnv(100)), train_agent(None, 90, CounterEnv(100)))


def test_an_edited_encoder_class_is_refused(tmp_path):
    def train_until(steps, activation):
        class ActivationModule(torch.nn.Module):
            def forward(self, window):
                return activation(window.observations)

        @dataclass(frozen=True)
        class Activation(ed.Encoder):
            def build(self, observation_size, action_size):
                return ActivationModule()

        agent = ed.SAC(CounterEnv(), Activation(), SMALL_ENCODERS["ffn"], batch_size=4)
        return ed.train(agent, CounterEnv(), steps, warmup_steps=5, checkpoint=tmp_path, progress=False)

    train_until(10, torch.tanh)
    assert train_until(20, torch.tanh).step.tolist() == [10, 20]
    with pytest.raises(ed.LoadError, match=r"encoder_classes\.actor"):
        train_until(30, torch.relu)


@dataclass
class DiscountSettings:
    gamma: float


class FlagAgent:
    """Its only state is a flag that the first update sets."""

    def __init__(self, settings=()):
        self.spec = ed.Spec.of(CounterEnv())
        self.policy = ConstantController(0.0)
        self.settings = settings
        self.has_updated = False

    def start_exploration(self, envs):
        return self.policy.start(envs)

    def update(self, replay, count=1):
        self.has_updated = True

    def state_dict(self):
        return {"has_updated": self.has_updated}

    def load_state_dict(self, state):
        self.has_updated = state["has_updated"]


def train_flag_agent(agent, steps, checkpoint):
    return ed.train(agent, CounterEnv(), steps, warmup_steps=5, checkpoint=checkpoint, progress=False)


@pytest.mark.parametrize("make_settings", [lambda gamma: (gamma, 1), lambda gamma: {"gamma": gamma}, DiscountSettings])
def test_a_changed_hyperparameter_in_a_container_is_refused(tmp_path, make_settings):
    train_flag_agent(FlagAgent(make_settings(0.9)), 10, tmp_path)
    train_flag_agent(FlagAgent(make_settings(0.9)), 20, tmp_path)
    with pytest.raises(ed.LoadError, match=r"attributes\.settings"):
        train_flag_agent(FlagAgent(make_settings(0.5)), 30, tmp_path)


def test_state_that_changed_only_in_an_earlier_call_is_not_a_hyperparameter(tmp_path):
    agent = FlagAgent()
    train_flag_agent(agent, 10, tmp_path)
    train_flag_agent(agent, 20, tmp_path)
    assert train_flag_agent(FlagAgent(), 30, tmp_path).step.tolist() == [10, 20, 30]
