import importlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import ecodrive as ed

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "stored" / "1" / "study"
VERSION_1_GRID = {"gain": [0.5, 2.0]}


class CountingExecutor(ThreadPoolExecutor):
    submit_count = 0

    def submit(self, *args, **kwargs):
        self.submit_count += 1
        return super().submit(*args, **kwargs)


@pytest.fixture
def executor():
    with CountingExecutor(1) as executor:
        yield executor


@pytest.fixture
def run_study(tmp_path, executor):
    return partial(ed.study, seeds=range(2), folder=tmp_path / "cache", executor=executor, progress=False)


def define_run(source, **global_values):
    namespace = {"__name__": "notebook"} | global_values
    exec(source, namespace)
    return namespace["run"]


def test_edited_function_lambda_and_partial_get_their_own_results(run_study):
    def add_offset(offsets, seed):
        return seed + offsets[1_000]

    offsets = np.zeros(2_000)
    edited_offsets = offsets.copy()
    edited_offsets[1_000] = 6
    functions = [
        partial(add_offset, offsets),
        *(define_run(f"def run(seed): return seed + {offset}") for offset in (1, 2)),
        lambda seed: seed + 3,
        lambda seed: seed + 4,
        partial(add_offset, edited_offsets),
    ]
    assert [run_study(function).value[0] for function in functions] == [0, 1, 2, 3, 4, 6]


def test_values_with_equal_repr_get_their_own_results_and_labels(run_study):
    @dataclass
    class Setting:
        gain: float = field(repr=False)

    for gains in ([1, 2], [2, 3]):
        results = run_study(lambda seed, setting: setting.gain, {"setting": list(map(Setting, gains))}, seeds=[0])
        assert results.value.tolist() == gains
        assert results.setting.nunique() == 2


def test_ecodrive_objects_with_equal_names_get_their_own_results(run_study):
    for evaluate in (ed.truck.evaluate, ed.bus.evaluate):
        results = run_study(lambda seed, function: function.__module__, {"function": [evaluate]})
        assert results.value[0] == evaluate.__module__


@pytest.mark.parametrize(
    "source",
    [
        "def run(seed): return float(PATH.read_text())",
        "def run(seed): return float(np.loadtxt(str(PATH)))",
        "def run(seed): return float(open(f'{PATH.parent}/{PATH.stem}.txt').read())",
        "def run(seed): return sum(float(path.read_text()) for path in DIRECTORY.glob('*.txt'))",
        "def run(seed): return float(subprocess.check_output(['cat', PATH]))",
    ],
)
def test_changed_input_file_repeats_the_runs(source, run_study, executor, tmp_path):
    path = tmp_path / "data" / "gain.txt"
    path.parent.mkdir()
    run = define_run(source, PATH=path, DIRECTORY=path.parent, np=np, subprocess=subprocess)
    for gain, expected_submit_count in ((1, 2), (1, 2), (2, 4)):
        path.write_text(str(gain))
        assert run_study(run).value.tolist() == [gain, gain]
        assert executor.submit_count == expected_submit_count


def test_new_file_in_a_listed_directory_repeats_the_runs(run_study, tmp_path):
    directory = tmp_path / "data"
    directory.mkdir()
    for file_count in (1, 2):
        (directory / f"{file_count}.csv").touch()
        assert run_study(lambda seed: len(list(directory.glob("*.csv")))).value[0] == file_count


def test_output_files_do_not_invalidate_the_cache(run_study, executor, tmp_path):
    counter_path = tmp_path / "counter.txt"
    counter_path.write_text("0")

    def run(seed):
        counter_path.write_text(str(int(counter_path.read_text()) + 1))
        ed.pretrained("bus").save(tmp_path / f"policy_{seed}")
        return ed.Policy.load(tmp_path / f"policy_{seed}").spec.observation_size

    pd.testing.assert_frame_equal(run_study(run), run_study(run))
    assert counter_path.read_text() == "2"


def test_changed_environment_variable_or_env_registration_repeats_the_runs(run_study, monkeypatch):
    def run(seed):
        return float(os.environ["STUDY_GAIN"]) * gym.make("StudyPendulum-v0").unwrapped.g

    for gain, gravity in ((1, 2), (3, 2), (3, 5)):
        monkeypatch.setenv("STUDY_GAIN", str(gain))
        entry_point = gym.spec("Pendulum-v1").entry_point
        env_spec = gym.envs.registration.EnvSpec("StudyPendulum-v0", entry_point, kwargs={"g": gravity})
        monkeypatch.setitem(gym.registry, env_spec.id, env_spec)
        assert run_study(run).value[0] == gain * gravity


def test_append_only_list_does_not_invalidate_the_cache(run_study):
    calls = []
    functions = [lambda seed: calls.append(seed) or 1, lambda seed: calls.append(seed) or 2]
    assert [run_study(function).value[0] for function in functions * 2] == [1, 2, 1, 2]
    assert len(calls) == 4


SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
import gymnasium as gym
import ecodrive as ed

ENVS = gym.make_vec("ecodrive/Truck-v0", 2)
call_count = 0

def run(seed):
    global call_count
    call_count += 1
    ENVS.reset(seed=seed)
    return ENVS.step(ENVS.action_space.high)[1].sum()

first, second = (ed.study(run, folder="cache", executor=ThreadPoolExecutor(1), progress=False) for _ in range(2))
assert first.equals(second) and first.error.isna().all()
print(call_count)
"""


def test_study_that_mutates_globals_hits_the_cache_in_a_second_call_and_a_new_process(tmp_path):
    call_counts = []
    for header in ("", "# A comment.\n"):
        (tmp_path / "script.py").write_text(header + SCRIPT)
        call_counts.append(int(subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path)))
    assert call_counts == [3, 0]


def test_worker_process_uses_the_callers_version_of_a_module(run_study, tmp_path, monkeypatch):
    source = "from dataclasses import dataclass\nGAIN = {}\n@dataclass\nclass Config:\n    offset: int = 0\n"
    source += "def run(seed): return GAIN + Config().offset"
    (tmp_path / "user_study.py").write_text(source.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("user_study")
    (tmp_path / "user_study.py").write_text(source.format(200))
    with ed.LocalProcesses(1) as processes:
        assert run_study(module.run, executor=processes).value[0] == 1
        module.GAIN = 3
        assert run_study(module.run, executor=processes).value[0] == 3
    del sys.modules["user_study"]
    assert sorted(ed.read_study(tmp_path / "cache").value) == [1, 1, 3, 3]


def test_function_without_a_fingerprint_is_recomputed(run_study):
    samples = (value for value in range(4))
    for expected in ([0, 1], [2, 3]):
        with pytest.warns(UserWarning, match="not cached.*run -> samples"):
            assert run_study(lambda seed: next(samples)).value.tolist() == expected


def damage_run(run_directory, kind):
    manifest_path = run_directory / "run.json"
    match kind:
        case "truncate":
            manifest_path.write_bytes(manifest_path.read_bytes()[:60])
        case "edit":
            manifest_path.write_bytes(manifest_path.read_bytes().replace(b'"value"', b'"other"'))
        case "overwrite":
            manifest_path.write_bytes(b"\xff\x00")
        case "replace_with_list":
            manifest_path.write_text("[]")
        case "delete_arrays":
            for path in run_directory.glob("*.safetensors"):
                path.unlink()


DAMAGE_KINDS = ("truncate", "edit", "overwrite", "replace_with_list", "delete_arrays")


@pytest.mark.parametrize("kind", DAMAGE_KINDS)
def test_damaged_run_is_repeated_once(kind, run_study, executor, tmp_path):
    run = define_run("def run(seed): return seed / 3")
    expected = run_study(run)
    damage_run(min((tmp_path / "cache").iterdir()), kind)
    pd.testing.assert_frame_equal(run_study(run), expected)
    pd.testing.assert_frame_equal(run_study(run), expected)
    assert executor.submit_count == 3


@pytest.mark.parametrize("seed", range(3))
def test_cached_result_equals_a_fresh_one_after_any_edits_calls_and_damage(seed, run_study, executor, tmp_path):
    template = (
        "GAIN = {gain}\n"
        "def helper(value, power={power}): return value ** power\n"
        "def run(seed, weights, bias): return helper(seed + {constant}) * GAIN + weights[0] + bias + read_offset()\n"
        "def read_offset(): return float(PATH.read_text())"
    )
    rng = np.random.default_rng(seed)
    program = dict.fromkeys(("gain", "power", "constant", "bias", "offset", "weight"), 1)
    path = tmp_path / "offset.txt"
    hit_count = 0
    for _ in range(40):
        if rng.random() < 0.5:
            program[rng.choice(list(program))] = int(rng.integers(1, 3))
        path.write_text(str(program["offset"]))
        run = partial(define_run(template.format(**program), PATH=path), bias=program["bias"])
        grid = {"weights": [np.array([1 + 1e-10 * program["weight"]]), np.zeros(1)]}
        seeds = rng.choice(3, 2, replace=False)

        previous_submit_count = executor.submit_count
        results = run_study(run, grid, seeds=seeds)
        hit_count += 4 - (executor.submit_count - previous_submit_count)
        assert results.value.tolist() == [run(int(seed), weights) for weights in grid["weights"] for seed in seeds]
        if rng.random() < 0.3:
            damage_run(rng.choice(sorted((tmp_path / "cache").iterdir())), rng.choice(DAMAGE_KINDS))
    assert hit_count > 40


def test_version_1_study_is_read_whole():
    results = ed.read_study(VERSION_1_DIRECTORY)
    assert results.dropna(axis="columns").to_dict("list") == {
        "function": ["run"] * 4,
        "gain": [0.5, 0.5, 2.0, 2.0],
        "seed": [0, 1, 0, 1],
        "score": [0.5, 1.0, 2.0, 4.0],
        "label": ["seed 0", "seed 1"] * 2,
    }


def test_version_1_runs_are_kept_and_never_given_to_another_function(run_study, tmp_path):
    shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "cache")
    with pytest.warns(UserWarning, match="Recomputing 4 runs"):
        results = run_study(define_run("def run(seed, gain): return {'score': -gain}"), VERSION_1_GRID)
    assert results.score.tolist() == [-0.5, -0.5, -2, -2]
    stored = ed.read_study(tmp_path / "cache")
    assert stored.score[stored.fingerprint.isna()].tolist() == [0.5, 1, 2, 4]
    assert stored.score[stored.fingerprint.notna()].tolist() == [-0.5, -0.5, -2, -2]


def test_version_1_runs_are_adopted_on_request(run_study, executor, tmp_path):
    def run(seed, gain):
        return {"score": gain * (seed + 1), "label": f"seed {seed}"}

    shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "cache")
    adopted = run_study(run, VERSION_1_GRID, adopt_version_1=True)
    pd.testing.assert_frame_equal(run_study(run, VERSION_1_GRID), adopted)
    assert executor.submit_count == 0
    pd.testing.assert_frame_equal(run_study(run, VERSION_1_GRID, folder=None), adopted)
