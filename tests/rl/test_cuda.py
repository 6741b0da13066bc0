"""A GPU learns what the CPU does, and what it stores opens without one."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from fixtures import (
    SMALL_ENCODERS,
    ConstantController,
    CounterEnv,
    MemoryEnv,
    get_weights,
    make_filled_replay,
    make_sync_vector_env,
)

import ecodrive as ed

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("error::UserWarning"),
]
TOLERANCE = 1e-3


def make_agent(name, agent_type=ed.SAC, **settings):
    return agent_type(CounterEnv(), SMALL_ENCODERS[name], SMALL_ENCODERS[name], batch_size=16, **settings)


def assert_close(agent, other_agent, tolerance=TOLERANCE):
    np.testing.assert_allclose(get_weights(agent), get_weights(other_agent), atol=tolerance)


@pytest.mark.parametrize(("name", "agent_type"), [*((name, ed.SAC) for name in SMALL_ENCODERS), ("ffn", ed.TD3)])
def test_updates_match_the_cpu(name, agent_type):
    replay = make_filled_replay()
    cpu_agent = make_agent(name, agent_type)
    gpu_agent = make_agent(name, agent_type, device="cuda")
    for _ in range(3):
        expected_metrics = cpu_agent.update(replay, 10)
        np.testing.assert_allclose(gpu_agent.update(replay, 10), expected_metrics, rtol=1e-2, atol=1e-2)
    assert_close(gpu_agent, cpu_agent)


@pytest.mark.parametrize("replay_type", [ed.SequenceReplay, ed.PrioritizedReplay])
def test_training_with_a_wrapping_buffer_matches_the_cpu(replay_type):
    agents = [make_agent("ffn", device=device) for device in ("cpu", "cuda")]
    for agent in agents:
        envs = make_sync_vector_env(CounterEnv, 3)
        ed.train(agent, envs, 60, warmup_steps=10, updates_per_step=0.5, replay=replay_type(envs, 20), progress=False)
    assert_close(*agents)


def test_copies_and_moved_agents_continue_alike():
    replay = make_filled_replay()
    agent = make_agent("gru", device="cuda")
    agent.update(replay, 2)
    copies = [deepcopy(agent), deepcopy(agent).to("cpu")]
    for _ in range(3):
        for each_agent in (agent, *copies):
            each_agent.update(replay, 2)
    assert_close(copies[0], agent, 1e-6)
    assert_close(copies[1], agent)


@pytest.mark.parametrize("name", ["gru", "dt"])
def test_memory_task_is_solved_and_the_policy_opens_on_the_cpu(name, tmp_path):
    envs = make_sync_vector_env(MemoryEnv, 8)
    settings = {"batch_size": 24, "learning_rate": 5e-3, "initial_temperature": 0.1}
    agent = ed.SAC(envs, SMALL_ENCODERS[name], SMALL_ENCODERS["gru"], device="cuda", **settings)
    ed.train(agent, envs, 3_500, updates_per_step=1 / 8, warmup_steps=300, threads=2, progress=False)
    agent.save(tmp_path)
    assert ed.episode_returns(ed.Policy.load(tmp_path), envs, 200).mean() > 0.8
    assert_close(agent, ed.SAC.load(tmp_path), 0)


@pytest.mark.parametrize("name", SMALL_ENCODERS)
def test_a_run_resumes(name, tmp_path):
    def train_until(steps, checkpoint=None):
        agent = make_agent(name, device="cuda")
        ed.train(agent, CounterEnv(length=7), steps, warmup_steps=10, checkpoint=checkpoint, progress=False)
        return agent

    train_until(25, tmp_path)
    assert_close(train_until(40, tmp_path), train_until(40), 1e-5)


@pytest.mark.parametrize("name", SMALL_ENCODERS)
def test_offline_learning_matches_the_cpu(name):
    episodes = ed.collect(ConstantController(), CounterEnv(length=8), 80)
    actions = []
    for device in ("cpu", "cuda"):
        qdt = ed.QDT(episodes.spec, SMALL_ENCODERS[name], device=device)
        qdt.fit(episodes, 20, progress=False)
        agent = make_agent(name, device=device)
        for _ in range(2):
            ed.hand_over(agent, episodes, steps=20)
        actions.append([ed.collect(learner.policy, CounterEnv(length=8), 8).actions for learner in (qdt, agent)])
    np.testing.assert_allclose(*actions, atol=1e-2)
