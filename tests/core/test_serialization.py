import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from fixtures import SMALL_ENCODERS, ConstantController, CounterEnv

import ecodrive as ed


def make_agent(seed):
    return ed.SAC(CounterEnv(), SMALL_ENCODERS["ffn"], SMALL_ENCODERS["ffn"], seed=seed)


def compute_action(policy):
    return policy.start()(np.ones(2)).item()


def test_episodes_survive_saving(tmp_path):
    episodes = ed.collect(ConstantController(), CounterEnv(), 10)
    episodes.save(tmp_path)
    loaded = ed.Episodes.load(tmp_path)
    assert all(np.array_equal(value, getattr(loaded, name)) for name, value in vars(episodes).items())


@pytest.mark.parametrize("suffix", ["json", "safetensors"])
def test_a_truncated_file_raises_load_error(tmp_path, suffix):
    make_agent(0).save(tmp_path)
    (path,) = tmp_path.glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ed.LoadError, match="damaged"):
        ed.SAC.load(tmp_path)


def test_a_later_format_version_raises_load_error(tmp_path):
    make_agent(0).policy.save(tmp_path)
    path = tmp_path / "policy.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(ed.LoadError, match="upgrade"):
        ed.Policy.load(tmp_path)


def test_a_users_file_is_not_overwritten(tmp_path):
    (tmp_path / "agent.json").write_text("{}")
    with pytest.raises(FileExistsError):
        make_agent(0).save(tmp_path)
    assert (tmp_path / "agent.json").read_text() == "{}"


def test_concurrent_writers_and_a_reader_always_see_one_whole_version(tmp_path):
    policies = [make_agent(seed).policy for seed in range(2)]
    policies[0].save(tmp_path)

    def save_repeatedly(policy):
        for _ in range(20):
            policy.save(tmp_path)

    with ThreadPoolExecutor(2) as executor:
        writers = [executor.submit(save_repeatedly, policy) for policy in policies]
        actions = {compute_action(ed.Policy.load(tmp_path)) for _ in range(40)}
        for writer in writers:
            writer.result()
    assert actions | {compute_action(ed.Policy.load(tmp_path))} <= set(map(compute_action, policies))


@pytest.mark.parametrize("seed", range(5))
def test_the_latest_whole_version_loads_after_any_mix_of_saves_and_failures(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    agents = [make_agent(agent_seed) for agent_seed in range(4)]
    latest_agent = agents[0]
    latest_agent.save(tmp_path)
    for _ in range(20):
        agent = agents[rng.integers(len(agents))]
        save = agent.save if rng.random() < 0.5 else agent.policy.save
        # A save syncs and renames the arrays, then the manifest. Calls 2 and 3 do not occur, so those saves succeed.
        function_name = rng.choice(["fsync", "replace"])
        with monkeypatch.context() as patch:
            patch.setattr(os, function_name, make_failing(getattr(os, function_name), rng.integers(4)))
            try:
                save(tmp_path)
                latest_agent = agent
            except OSError:
                pass
        assert compute_action(ed.Policy.load(tmp_path)) == compute_action(latest_agent.policy)


def make_failing(function, failing_call_index):
    call_indices = count()

    def call_or_fail(*args):
        if next(call_indices) == failing_call_index:
            raise OSError("disk full")
        return function(*args)

    return call_or_fail
