from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

import ecodrive as ed

make_ppo = partial(PPO, "MlpPolicy", n_steps=16, batch_size=32, n_epochs=1, seed=0, device="cpu")
make_sac = partial(SAC, "MlpPolicy", buffer_size=256, learning_starts=48, batch_size=8, seed=0, device="cpu")


class RandomWalkEnv(gym.Env):
    """Terminates beyond a distance of 1, and is truncated after 4 steps."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))
    gain = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = (options or {}).get("start", self.np_random.uniform(-0.5, 0.5))
        self.step_count = 0
        return np.float32([self.position]), {"start": self.position}

    def step(self, action):
        self.position += self.gain * float(action[0])
        self.step_count += 1
        info = {"step_count": self.step_count}
        return np.float32([self.position]), self.position, abs(self.position) > 1, self.step_count == 4, info

    def scale_gain(self, factor):
        self.gain *= factor
        return self.gain


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_adapter_matches_dummy_vec_env(mode, as_list):
    envs = SyncVectorEnv([RandomWalkEnv] * 3, autoreset_mode=mode, copy=False)
    adapter = ed.sb3.make_vec_env(gym.wrappers.vector.DictInfoToList(envs) if as_list else envs)
    reference = VecMonitor(DummyVecEnv([RandomWalkEnv] * 3))
    assert adapter.seed(7) == reference.seed(7)
    np.testing.assert_array_equal(adapter.reset(), reference.reset())
    truncation_flags = set()
    for actions in np.random.default_rng(0).uniform(-1, 1, (40, 3, 1)):
        actual = adapter.step(actions)
        expected = reference.step(actions)
        for info in (*actual[3], *expected[3]):
            if "episode" in info:
                del info["episode"]["t"]
                truncation_flags.add(info["TimeLimit.truncated"])
        np.testing.assert_equal(actual, expected)
        assert adapter.unwrapped.reset_infos == reference.unwrapped.reset_infos
    assert truncation_flags == {False, True}

    for vec_env in (adapter, reference):
        vec_env.set_options({"start": 0.25})
    for _ in range(2):  # the seed and the options apply once
        np.testing.assert_array_equal(adapter.reset(), reference.reset())


def test_native_env_reports_episodes_and_restarts_within_the_step():
    envs = gym.make_vec("ecodrive/Bus-v0", 2, max_episode_steps=3)
    adapter = ed.sb3.make_vec_env(envs)
    adapter.seed(0)
    adapter.reset()
    for _ in range(2):
        steps = [adapter.step(np.ones((2, 1))) for _ in range(3)]
        assert [done.tolist() for _, _, done, _ in steps] == [[False] * 2, [False] * 2, [True] * 2]
        observations, _, _, infos = steps[-1]
        assert infos[0]["TimeLimit.truncated"]
        assert infos[0]["energy_kwh"] > 0
        assert infos[0]["episode"]["r"] == pytest.approx(sum(rewards[0] for _, rewards, _, _ in steps))
        assert not np.array_equal(infos[0]["terminal_observation"], observations[0])
    adapter.close()
    assert envs.closed


def test_attribute_methods_address_single_sub_envs():
    adapter = ed.sb3.make_vec_env(SyncVectorEnv([lambda: gym.wrappers.TimeLimit(RandomWalkEnv(), 9)] * 3))
    adapter.set_attr("gain", 2.0, indices=1)
    assert adapter.env_method("scale_gain", factor=3, indices=[1, 2]) == [6, 3]
    assert adapter.get_attr("gain") == [1, 6, 3]
    assert adapter.env_is_wrapped(gym.wrappers.TimeLimit) == [True] * 3
    assert not adapter.has_attr("absent")


def test_attribute_methods_address_worker_processes():
    adapter = ed.sb3.make_vec_env(AsyncVectorEnv([partial(gym.make, "Pendulum-v1")] * 2))
    assert not adapter.has_attr("absent")
    adapter.set_attr("g", 2.0)
    assert adapter.env_method("get_wrapper_attr", "g") == adapter.get_attr("g") == [2, 2]
    adapter.close()


def test_shared_attribute_cannot_be_set_for_one_env():
    envs = gym.make_vec("ecodrive/Bus-v0", 2)
    adapter = ed.sb3.make_vec_env(envs)
    adapter.set_attr("max_episode_steps", 5)
    assert adapter.get_attr("max_episode_steps", 1) == [envs.max_episode_steps] == [5]
    with pytest.raises(ValueError, match=r"indices=\[0\]"):
        adapter.set_attr("max_episode_steps", 6, indices=0)


def test_env_that_ignores_reset_mask_raises_value_error():
    class FullResetEnv(SyncVectorEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)

    adapter = ed.sb3.make_vec_env(FullResetEnv([RandomWalkEnv] * 2))
    adapter.reset()
    with pytest.raises(ValueError, match="reset_mask"):
        adapter.step(np.array([[2.0], [0.0]]))


@pytest.mark.parametrize("make_model", [make_ppo, make_sac], ids=["ppo", "sac"])
def test_truck_evaluation_uses_the_features_and_vehicle_of_training(make_model):
    truck = ed.truck.Truck(mass_kg=20_000)
    envs = gym.make_vec("ecodrive/Truck-v0", 4, truck=truck, features=["speed_mps", "soc"])
    controllers = {"model": ed.sb3.make_controller(make_model(ed.sb3.make_vec_env(envs)).learn(64), envs)}
    cycles = [ed.truck.Cycle(np.linspace(0, 10, 30))]
    results = ed.truck.evaluate(controllers, cycles)
    assert np.isfinite(results.fuel_g).all()
    assert results.equals(ed.truck.evaluate(controllers, cycles, truck=truck))


@pytest.mark.parametrize("make_model", [make_ppo, make_sac], ids=["ppo", "sac"])
def test_bus_evaluation_is_reproducible_from_the_model_seed(make_model):
    corridor = ed.bus.Corridor(150, [], [], traffic_per_h=0)
    tables = []
    for _ in range(2):
        envs = gym.make_vec("ecodrive/Bus-v0", 4, max_episode_steps=8)
        model = make_model(ed.sb3.make_vec_env(envs)).learn(64)
        assert [episode["l"] for episode in model.ep_info_buffer] == [8] * 8
        tables.append(ed.bus.evaluate({"model": ed.sb3.make_controller(model, envs)}, runs=1, corridor=corridor))
    assert tables[0].violations.tolist() == [0]
    assert tables[0].equals(tables[1])


def test_controller_applies_vec_normalize_statistics(tmp_path):
    envs = gym.make_vec("Pendulum-v1", 2)
    normalizer = VecNormalize(ed.sb3.make_vec_env(envs))
    model = make_ppo(normalizer).learn(32)
    observations = envs.reset(seed=1)[0]
    statistics = normalizer.obs_rms
    normalized = np.clip((observations - statistics.mean) / np.sqrt(statistics.var + 1e-8), -10, 10)
    expected = model.predict(normalized, deterministic=True)[0]

    model.save(tmp_path / "model")
    loaded_model = PPO.load(tmp_path / "model")
    for controller in (ed.sb3.make_controller(model, envs), ed.sb3.make_controller(loaded_model, normalizer)):
        actions = controller.start(envs)(observations, np.zeros(2), np.ones(2, bool))
        np.testing.assert_allclose(actions, expected, rtol=1e-4)
    with pytest.raises(ValueError, match="VecNormalize"):
        ed.sb3.make_controller(loaded_model, envs)


def test_controller_passes_recurrent_state_and_episode_starts():
    class StepCountingModel(PPO):
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            step_counts = np.where(episode_start, 0, 0 if state is None else state[0] + 1)
            return step_counts[:, None] / 100, (step_counts,)

    envs = SyncVectorEnv([RandomWalkEnv])
    controller = ed.sb3.make_controller(StepCountingModel("MlpPolicy", ed.sb3.make_vec_env(envs)), envs)
    np.testing.assert_allclose(ed.collect(controller, envs, 8).actions[:, 0], [0, 0.01, 0.02, 0.03] * 2)


def test_model_with_other_observations_raises_value_error():
    envs = gym.make_vec("Pendulum-v1", 2)
    with pytest.raises(ValueError, match="VecFrameStack"):
        ed.sb3.make_controller(make_ppo(VecFrameStack(ed.sb3.make_vec_env(envs), 2)), envs)
    with pytest.raises(ValueError, match="takes 3 features"):
        ed.sb3.make_controller(make_ppo(ed.sb3.make_vec_env(envs)), RandomWalkEnv())
