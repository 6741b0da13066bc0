"""Agents train on the env."""

import gymnasium as gym
import numpy as np
import pytest

import ecodrive as ed
from ecodrive import truck_training


@pytest.mark.parametrize("env_id", ["ecodrive/Truck-v0", "ecodrive/Bus-v0"])
def test_stable_baselines3_trains_on_single_env(env_id):
    from stable_baselines3 import SAC

    model = SAC("MlpPolicy", gym.make(env_id), learning_starts=50, batch_size=8, buffer_size=500).learn(80)
    assert model._n_updates == 30


def test_paper_preset_updates_transformer_every_50_steps():
    preset = ed.presets.truck_paper(ed.DT(context=4), ed.GRU(context=2), num_envs=400)
    ed.train(preset.agent, preset.envs, 800, warmup_steps=800, progress=False, **preset.training)
    assert preset.agent.updates == 400 / 50


def test_running_advantage_equals_the_difference_of_two_simulated_continuations():
    rng = np.random.default_rng(0)
    savings_g = rng.normal(0, 3, (30, 1))
    # Whether the policy runs in each second if the engine was off, and if it ran. The trip ends in the last second.
    decisions = rng.random((30, 2, 1)) < np.array([[0.1], [0.9]])
    decisions[-1] = False

    def simulate_saving_g(first_step, is_running):
        total_g = is_running * savings_g[first_step, 0]
        for step in range(first_step + 1, 30):
            was_running = is_running
            is_running = decisions[step, int(was_running), 0]
            total_g += is_running * (savings_g[step, 0] - (0 if was_running else 10))
        return total_g

    expected_g = [simulate_saving_g(step, True) - simulate_saving_g(step, False) for step in range(29)]
    actual_g = truck_training._compute_advantages_g(savings_g, decisions.astype(float), np.zeros((30, 1), bool), 10.0)
    np.testing.assert_allclose(actual_g[:29, 0], expected_g)


def test_policy_iteration_learns_to_end_near_the_target():
    envs = gym.make_vec("ecodrive/Truck-v0", 32, cycles=[ed.truck.synthetic_cycle(seed, 3_600) for seed in range(4)])
    policy = ed.train_truck_policy(envs, 3, hidden=(16,), progress=False)
    results = ed.truck.evaluate({"policy": policy}, [ed.truck.synthetic_cycle(2_001, 2_000)], initial_soc=0.22)
    assert results.final_soc[0] == pytest.approx(0.165, abs=0.02)
    assert results.gap_to_dp_pct[0] < 10


def test_policy_iteration_refuses_other_envs():
    with pytest.raises(TypeError, match="Truck-v0"):
        ed.train_truck_policy(gym.make_vec("Pendulum-v1", 2))
    with pytest.raises(ValueError, match="engine_on"):
        ed.train_truck_policy(gym.make_vec("ecodrive/Truck-v0", 2, cycles=[ed.truck.Cycle([1, 2])], features=["soc"]))
