from itertools import product

import numpy as np
import pytest
from fixtures import ConstantController, CounterEnv, make_filled_replay

import ecodrive as ed
from ecodrive.core.rollout import Transition


def fill_with_counted_transitions(rng, replay, num_envs=3, step_count=40):
    """Add transitions that observe (episode, time). Return those that remain, by that pair."""
    replay.start_episodes(num_envs)
    observations = np.column_stack([np.arange(num_envs), np.zeros(num_envs)]).astype(np.float32)
    inserted = []
    for _ in range(step_count):
        done = rng.random(num_envs) < 0.2
        terminated = done & (rng.random(num_envs) < 0.5)
        rewards = rng.normal(size=num_envs).astype(np.float32)
        actions = rng.uniform(-1, 1, (num_envs, 1)).astype(np.float32)
        next_observations = observations + np.float32([0, 1])
        valid = np.ones(num_envs, bool)
        replay.add(Transition(observations, rewards, next_observations, terminated, done, valid), actions)
        for index in range(num_envs):
            fields = {"action": actions[index, 0], "reward": rewards[index], "terminated": terminated[index]}
            inserted.append((tuple(map(int, observations[index])), fields))
        first_observations = (observations + num_envs) * np.float32([1, 0])
        observations = np.where(done[:, None], first_observations, next_observations)
    return dict(inserted[-replay.capacity :])


@pytest.mark.parametrize("seed", range(12))
def test_a_wrapped_buffer_matches_a_dict(seed):
    rng = np.random.default_rng(seed)
    context = int(rng.integers(1, 6))
    n_step = int(rng.integers(1, 4))
    replay = ed.SequenceReplay(CounterEnv(), capacity=int(rng.integers(7, 50)))
    stored = fill_with_counted_transitions(rng, replay)
    batch = replay.sample(rng, 100, context, n_step, gamma=0.9)
    for sample, (episode, last_time) in enumerate(batch.observations.astype(int).tolist()):
        times = [time for time in range(last_time - context + 1, last_time + 1) if (episode, time) in stored]
        horizon = sum((episode, last_time + offset) in stored for offset in range(n_step))
        assert batch.lengths[0, sample] == len(times)
        assert batch.next_observations[sample].tolist() == [episode, last_time + horizon]
        for position, time in enumerate(times, context - len(times)):
            assert batch.step_inputs[:, sample, position, :2].tolist() == [[episode, time], [episode, time + horizon]]
            expected_return = sum(0.9**offset * stored[episode, time + offset]["reward"] for offset in range(horizon))
            expected_discount = 0 if stored[episode, time + horizon - 1]["terminated"] else 0.9**horizon
            assert batch.window_actions[sample, position] == stored[episode, time]["action"]
            assert batch.window_returns[sample, position] == pytest.approx(expected_return, abs=1e-5)
            assert batch.window_discounts[sample, position] == pytest.approx(expected_discount)


def test_sequential_batches_are_consecutive():
    replay = ed.SequenceReplay(CounterEnv(), sequential=True)
    replay.extend(ed.collect(ConstantController(), CounterEnv(length=10_000), 5_000))
    assert (np.diff(replay.sample(np.random.default_rng(0), 16).observations[:, 1]) == 1).all()


def test_priorities_set_the_probabilities_and_weights_correct_them():
    replay = ed.PrioritizedReplay(CounterEnv(), capacity=5, alpha=1, beta=1)
    replay.extend(ed.collect(ConstantController(), CounterEnv(length=9), 5))
    replay.update_priorities(np.arange(5), np.array([1, 2, 3, 4, 10.0]))
    batch = replay.sample(np.random.default_rng(0), 40_000)
    assert np.bincount(batch.indices) / 40_000 == pytest.approx([0.05, 0.1, 0.15, 0.2, 0.5], abs=0.01)
    assert np.bincount(batch.indices, batch.weights) / 40_000 == pytest.approx([0.2] * 5, abs=0.015)


def test_new_transitions_get_the_running_maximum_priority():
    replay = ed.PrioritizedReplay(CounterEnv(), capacity=3, alpha=1)
    replay.extend(ed.collect(ConstantController(), CounterEnv(), 2))
    replay.update_priorities(np.array([0]), np.array([10.0]))
    replay.update_priorities(np.array([0, 1]), np.array([1.0, 1.0]))
    replay.extend(ed.collect(ConstantController(), CounterEnv(), 1))
    frequencies = np.bincount(replay.sample(np.random.default_rng(0), 20_000).indices) / 20_000
    assert frequencies == pytest.approx([1 / 12, 1 / 12, 10 / 12], abs=0.01)


def test_memory_does_not_grow_with_the_context():
    def measure_stored_bytes(context):
        agent = ed.SAC(CounterEnv(), ed.DT(context=context, width=4, heads=1), batch_size=2)
        ed.train(agent, CounterEnv(length=300), 300, warmup_steps=299, updates_per_step=1, progress=False)
        return sum(value.nbytes for value in vars(agent.replay).values() if isinstance(value, np.ndarray))

    assert measure_stored_bytes(2) == measure_stored_bytes(200)


def make_transition(num_envs, observation_size):
    observations = np.zeros((num_envs, observation_size), np.float32)
    flags = np.ones(num_envs, bool)
    return Transition(observations, np.zeros(num_envs, np.float32), observations, flags, flags, flags)


@pytest.mark.parametrize(
    "call",
    [
        *(
            lambda replay, name=name, value=value: replay.sample(np.random.default_rng(0), **{"size": 4, name: value})
            for name, value in product(["size", "context", "n_step"], [0, -1])
        ),
        lambda replay: replay.update_priorities(np.array([100]), np.ones(1)),
        lambda replay: replay.update_priorities(np.array([-1]), np.ones(1)),
        lambda replay: replay.update_priorities(np.arange(3), np.ones(2)),
        lambda replay: replay.update_priorities(np.arange(1), np.array([np.nan])),
        lambda replay: replay.add(make_transition(2, 2), np.zeros((2, 1))),
        lambda replay: replay.add(make_transition(1, 9), np.zeros((1, 1))),
        lambda replay: replay.add(make_transition(1, 2), np.zeros((1, 5))),
        lambda replay: replay.load_state_dict(replay.state_dict() | {"insert_count": 101}),
        lambda replay: replay.load_state_dict(replay.state_dict() | {"last_numbers": np.array([100])}),
    ],
)
def test_an_argument_that_would_index_out_of_bounds_raises_value_error(call):
    replay = make_filled_replay(ed.PrioritizedReplay)
    replay.start_episodes(1)
    with pytest.raises(ValueError):
        call(replay)
