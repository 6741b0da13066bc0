import json
from dataclasses import replace

import gymnasium as gym
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer

import ecodrive as ed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")

SPEC = ed.Spec(("speed_mps", "gap_m"), (10, 50), (5, 25), (0.1,), (0.4,), 0.5)


@pytest.fixture(autouse=True)
def dataset_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def make_episodes(spec=SPEC):
    """Return a terminated episode of 3 steps and a truncated one of 2."""
    observations = np.random.default_rng(0).normal(size=(7, 2))
    return ed.Episodes(
        spec,
        observations=observations[[0, 1, 2, 4, 5]],
        actions=np.linspace(-1, 1, 5)[:, None],
        rewards=np.arange(5),
        next_observations=observations[[1, 2, 3, 5, 6]],
        terminated=np.arange(5) == 2,
        last=np.isin(np.arange(5), (2, 4)),
    )


def create_dataset(dataset_id, action):
    buffer = EpisodeBuffer(
        observations=np.zeros((3, 2), np.float32),
        actions=np.array([[0.25], [action]], np.float32),
        rewards=[0.0, 1.0],
        terminations=[False, True],
        truncations=[False, False],
    )
    spaces = {"observation_space": gym.spaces.Box(-np.inf, np.inf, (2,)), "action_space": gym.spaces.Box(0.1, 0.4)}
    return minari.create_dataset_from_buffers(dataset_id, [buffer], **spaces)


def collect_dataset(env, dataset_id):
    collector = minari.DataCollector(env)
    collector.reset(seed=0)
    collector.action_space.seed(0)
    for _ in range(5):
        collector.step(collector.action_space.sample())
    return collector.create_dataset(dataset_id)


def test_round_trip_keeps_transitions_and_spec():
    expected = make_episodes(replace(SPEC, vehicle='{"mass_kg":1}', custom_features=("gap_m",)))
    ed.to_minari(expected, "test/episodes-v0")
    dataset = minari.load_dataset("test/episodes-v0")
    assert all(dataset.action_space.contains(action) for episode in dataset for action in episode.actions)
    actual = ed.from_minari(dataset)
    assert vars(replace(actual.spec)) == vars(replace(expected.spec))
    for name in ("observations", "actions", "rewards", "next_observations", "terminated", "last"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-6)


def test_episode_can_be_printed():
    assert "total_steps=3" in str(ed.to_minari(make_episodes(), "episodes-v0")[0])


@pytest.mark.parametrize("action", [0.41, 0.09])
def test_out_of_range_action_raises_value_error(action):
    with pytest.raises(ValueError, match=r"Episode 0 .* step 1"):
        ed.from_minari(create_dataset("foreign-v0", action))


def test_combined_dataset_keeps_feature_names_and_physical_values():
    episodes = make_episodes()
    reordered = episodes.seen_as(replace(SPEC, features=("gap_m", "speed_mps"), centers=(0, 0), scales=(100, 20)))
    sources = [ed.to_minari(episodes, "first-v0"), ed.to_minari(reordered, "second-v0")]
    combined = minari.combine_datasets(sources, "combined-v0")
    minari.delete_dataset("first-v0")
    actual = ed.from_minari(combined)
    assert actual.spec == SPEC
    np.testing.assert_allclose(actual.observations, np.tile(episodes.observations, (2, 1)), atol=1e-5)


def test_combined_dataset_with_different_features_raises_value_error():
    other = make_episodes(replace(SPEC, features=("speed_mps", "grade")))
    sources = [ed.to_minari(make_episodes(), "first-v0"), ed.to_minari(other, "second-v0")]
    with pytest.raises(ValueError, match="gap_m"):
        ed.from_minari(minari.combine_datasets(sources, "combined-v0"))


def test_version_1_dataset_opens_with_its_feature_names():
    dataset = create_dataset("old-v0", 0.4)
    fields = ("features", "centers", "scales", "action_low", "action_high", "interval_s")
    dataset.storage.update_metadata({"ecodrive_spec_v1": json.dumps({name: getattr(SPEC, name) for name in fields})})
    episodes = ed.from_minari(dataset)
    assert episodes.spec == SPEC
    np.testing.assert_allclose(episodes.actions[:, 0], [0, 1], atol=1e-6)
    combined = minari.combine_datasets([dataset, ed.to_minari(make_episodes(), "new-v0")], "combined-v0")
    assert ed.from_minari(combined).spec == SPEC


def test_later_format_raises_load_error():
    dataset = create_dataset("later-v0", 0.4)
    dataset.storage.update_metadata({"ecodrive_spec_v3": "{}"})
    with pytest.raises(ed.LoadError, match="upgrade"):
        ed.from_minari(dataset)


@pytest.mark.parametrize(
    ("env_id", "arguments"), [("ecodrive/Bus-v0", {}), ("ecodrive/Truck-v0", {"features": ["soc", "speed_mps"]})]
)
def test_data_collector_keeps_feature_names(env_id, arguments):
    env = gym.make(env_id, **arguments)
    dataset = collect_dataset(env, "collected-v0")
    assert "total_steps=5" in str(dataset[0])
    assert ed.from_minari(dataset).spec == ed.Spec.of(env)


def test_data_collector_under_a_wrapper_does_not_claim_the_raw_scaling():
    dataset = collect_dataset(gym.wrappers.NormalizeObservation(gym.make("ecodrive/Bus-v0")), "collected-v0")
    assert ed.from_minari(dataset).spec.features[0] == "observation_0"


def test_env_argument_names_the_features_of_an_unrecorded_env():
    env = gym.make("ecodrive/Bus-v0", corridor=ed.bus.corridor())
    dataset = collect_dataset(env, "collected-v0")
    assert ed.from_minari(dataset, env).spec == ed.Spec.of(env)
    with pytest.raises(ValueError, match="features"):
        ed.from_minari(dataset, SPEC)
