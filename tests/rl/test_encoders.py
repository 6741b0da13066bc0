from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
import torch
from fixtures import SMALL_ENCODERS, CounterEnv, make_sync_vector_env
from torch import nn

import ecodrive as ed
from ecodrive.rl.networks.distributions import get_deterministic_actions

ENCODERS_WITH_MEMORY = [SMALL_ENCODERS["gru"], SMALL_ENCODERS["dt"], ed.DT(context=5, width=16, layers=3)]
EXTREME_ENCODERS = [
    ed.GRU(context=1, width=8),
    ed.DT(context=1, width=8),
    ed.GRU(context=1_000, width=4, layers=1),
    ed.DT(context=1_000, width=4, heads=1),
]
FAULTY_FUNCTIONS = {
    "Shape": lambda window: window.observations[:, -1],
    "Causality": lambda window: window.observations.flip(1),
    "Padding": lambda window: window.observations.cumsum(1),
    "Batch": lambda window: window.observations - window.observations.mean(0),
    "Repeatability": lambda window: torch.dropout(window.observations, 0.5, True),
}


class FunctionModule(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@dataclass(frozen=True)
class FaultyEncoder(ed.Encoder):
    fault: str = ""

    def build(self, observation_size, action_size):
        return FunctionModule(FAULTY_FUNCTIONS[self.fault])


@pytest.mark.parametrize("encoder", [SMALL_ENCODERS["ffn"], *ENCODERS_WITH_MEMORY, *EXTREME_ENCODERS], ids=repr)
def test_built_in_encoders_keep_the_contract(encoder):
    assert ed.check_encoder(encoder) is None


@pytest.mark.parametrize("fault", FAULTY_FUNCTIONS)
def test_check_encoder_names_the_fault(fault):
    with pytest.raises(ValueError, match=fault):
        ed.check_encoder(FaultyEncoder(fault, context=4))


def test_a_users_class_named_like_a_built_in_one_does_not_replace_it(tmp_path):
    def build_negating_module(self, observation_size, action_size):
        return FunctionModule(lambda window: -window.observations)

    ed.SAC(CounterEnv()).policy.save(tmp_path / "built_in")
    user_type = make_dataclass("FFN", [], bases=(ed.Encoder,), namespace={"build": build_negating_module}, frozen=True)
    ed.SAC(CounterEnv(), user_type()).policy.save(tmp_path / "user")
    assert type(ed.Policy.load(tmp_path / "built_in").encoder) is ed.FFN
    assert type(ed.Policy.load(tmp_path / "user").encoder) is user_type


@pytest.mark.parametrize("encoder", ENCODERS_WITH_MEMORY, ids=repr)
def test_acting_matches_the_windows_of_the_replay_buffer(encoder):
    envs = make_sync_vector_env(lambda: CounterEnv(length=9), 2)
    policy = ed.SAC(envs, encoder).policy
    replay = ed.SequenceReplay(envs)
    replay.extend(ed.collect(policy, envs, 60))
    batch = replay.sample(np.random.default_rng(0), 200, encoder.context)
    window = policy.actor.build_window(torch.from_numpy(batch.step_inputs[0]), torch.from_numpy(batch.lengths[0]))
    actions = get_deterministic_actions(policy.actor(window)).view(200, -1)[:, -1:]
    assert actions.detach().numpy() == pytest.approx(batch.actions, abs=1e-5)


@pytest.mark.parametrize("name", ["gru", "dt"])
def test_an_episode_start_clears_the_history(name):
    act = ed.SAC(CounterEnv(), SMALL_ENCODERS[name]).policy.start()
    observations = np.random.default_rng(0).normal(size=(8, 2))

    def run_episode():
        return [act(observation, rewards=1.0, first=step == 0) for step, observation in enumerate(observations)]

    assert np.array_equal(run_episode(), run_episode())


def test_a_transformer_acts_the_same_after_10_000_steps():
    act = ed.SAC(CounterEnv(), ed.DT(context=2, width=4, heads=1, hidden=())).policy.start()
    actions = [act(np.ones(2), 1.0) for _ in range(10_000)]
    assert actions[-1] == pytest.approx(actions[2_500], abs=1e-5)
