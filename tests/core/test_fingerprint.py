import copy
import os
import pickle
import subprocess
import sys
import textwrap
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch

import ecodrive as ed
from ecodrive.core.fingerprint import FingerprintError, compute_fingerprint

PROGRAM = """
import abc, dataclasses, enum, functools, logging, re, threading, typing
import numba, numpy as np, torch
from numpy.random import rand

GAIN = 2.0
NAMES = {"alpha", "beta", "gamma", "delta"}
LOCK = threading.Lock()
PATTERN = re.compile("a+")
LOGGER = logging.getLogger("run")
UNUSED = 0

class Mode(enum.Enum):
    FAST = 3

class Point(typing.NamedTuple):
    x: float = 4.0

@dataclasses.dataclass(frozen=True)
class Base(abc.ABC):
    weight: float = 5.0
    items: list = dataclasses.field(default_factory=list)

    @property
    def offset(self):
        return 6.0

class Reward(Base):
    @functools.cached_property
    def bias(self):
        return 7.0

    def __call__(self):
        return super().offset + helper(1)

@functools.cache
def helper(depth, default=8.0, *, keyword=9.0):
    return helper(depth - 1) if depth else GAIN

@numba.njit
def compiled():
    return 10.0

@torch.no_grad()
def decorated():
    return 11.0

def make_closure(captured):
    return lambda: captured

closure = make_closure(12.0)
CALLBACKS = {compiled, decorated, closure}

def run(seed):
    class Local:
        value = 13.0
    try:
        total = max(seed, seed) if seed < 14 else np.sin(seed)
    except KeyError:
        pass
    return Reward()(), NAMES, LOCK, PATTERN, LOGGER, Mode.FAST, Point(), CALLBACKS, rand, f"{total!r}"
"""


def fingerprint_program(source, filename="program.py"):
    namespace = {"__name__": __name__}
    exec(compile(source, filename, "exec"), namespace)
    return compute_fingerprint(namespace["run"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((f"{number}.0", f"{number}.5") for number in (2, *range(4, 14))),
        *(("FAST = 3", "FAST = 4"), ("alpha", "omega"), ("a+", "b+"), ("< 14", "<= 14")),
        *(("np.sin", "np.cos"), ("KeyError", "OSError"), ("!r", "!s"), ("factory=list", "factory=dict")),
    ],
)
def test_edit_of_reachable_code_changes_fingerprint(old, new):
    assert fingerprint_program(PROGRAM.replace(old, new)) != fingerprint_program(PROGRAM)


def test_layout_comments_and_unused_globals_do_not_change_fingerprint():
    edited = "# A comment.\n" * 300 + PROGRAM.replace("UNUSED = 0", "UNUSED = 1")
    edited = edited.replace("max(seed, seed)", "max(\nseed,\nseed)")
    edited = edited.replace("def run(seed):", 'def run(seed):\n    "A docstring."')
    assert fingerprint_program(edited, "other.py") == fingerprint_program(PROGRAM)


def test_fingerprint_is_equal_across_processes():
    source = PROGRAM + textwrap.dedent("""
        import gymnasium as gym, pandas as pd, ecodrive as ed
        from ecodrive.core.fingerprint import compute_fingerprint
        envs = [gym.make_vec(name, 2) for name in ("ecodrive/Truck-v0", "ecodrive/Bus-v0", "Pendulum-v1")]
        agent = ed.SAC(envs[0], actor=ed.GRU())
        for value in (run, *envs, agent, agent.policy, pd.DataFrame({"name": ["a", None]})):
            print(compute_fingerprint(value))
    """)
    outputs = [
        subprocess.check_output([sys.executable, "-c", source], env=os.environ | {"PYTHONHASHSEED": seed}, text=True)
        for seed in "12"
    ]
    assert outputs[0] == outputs[1]
    assert len(set(outputs[0].split())) == 7


@pytest.mark.parametrize(
    "source",
    [
        "import user_helper\ndef run(): return user_helper.compute()",
        "import user_helper\ndef run(): return getattr(user_helper, 'compute')()",
        "def run():\n    import user_helper\n    return user_helper.compute()",
        "def run():\n    from user_helper import compute\n    return compute()",
    ],
)
def test_helper_in_another_module_counts(source, tmp_path, monkeypatch):
    (tmp_path / "user_helper.py").write_text("GAIN = 1\ndef compute(): return GAIN")
    monkeypatch.syspath_prepend(tmp_path)
    original = fingerprint_program(source)
    assert fingerprint_program(source) == original
    sys.modules["user_helper"].GAIN = 2
    edited = fingerprint_program(source)
    del sys.modules["user_helper"]
    assert edited != original


def test_distinct_values_have_distinct_fingerprints_and_copies_have_equal_ones():
    long_array = np.zeros(5_000)
    edited_array = long_array.copy()
    edited_array[2_500] = 1e-12
    values = [
        *(None, 1, 1.0, True, "1", b"1", np.float64(1), np.float32(1), (1,), [1], {1}, {1: 1}, ((1,), 1), (1, (1,))),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, range(3), long_array, edited_array, long_array.reshape(50, 100)),
        *(np.zeros(2, [("a", "i1"), ("b", "f8")]), np.zeros(2, [("a", "i1"), ("c", "f8")]), np.array([None, "a"])),
        *(np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0]), np.random.default_rng(0)),
        *(pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"b": [1, 2]}), pd.DataFrame({"a": [1, 2]}, index=[1, 0])),
        *(pd.Series(["a", None]), pd.Series(["a", None], dtype="category"), pd.Series([1, None], dtype="Int64")),
        *(pd.date_range("2020", periods=2), pd.date_range("2020", periods=2, tz="UTC")),
        *(torch.zeros(2), torch.ones(2), torch.tensor(1.0), torch.zeros(2, dtype=torch.bfloat16), torch.zeros(0)),
        *(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2), torch.nn.ReLU(), torch.tanh, torch.relu, np.sin, np.cos),
        *(partial(max, 1), partial(max, 2), partial(min, 1), ed.FFN(), ed.FFN(hidden=(8,)), ed.GRU()),
        *(ed.truck.Truck(), ed.bus.Bus(), ed.pretrained("bus"), ed.pretrained("truck")),
        *(gym.make("Pendulum-v1", g=9.0), gym.make("Pendulum-v1", g=10.0)),
    ]
    fingerprints = [compute_fingerprint(value) for value in values]
    assert len(set(fingerprints)) == len(values)
    assert [compute_fingerprint(copy.deepcopy(value)) for value in values] == fingerprints
    assert [compute_fingerprint(pickle.loads(pickle.dumps(value))) for value in values] == fingerprints


def test_memory_layout_and_cached_properties_do_not_change_fingerprint():
    matrix = np.arange(6.0).reshape(2, 3)
    assert compute_fingerprint(np.asfortranarray(matrix)) == compute_fingerprint(matrix)
    spec = ed.Spec.of(gym.make("Pendulum-v1"))
    original = compute_fingerprint(spec)
    spec.normalize_actions(np.zeros((1, 1)))
    assert compute_fingerprint(spec) == original


def test_ecodrive_class_counts_by_qualified_name_alone(monkeypatch):
    original = compute_fingerprint(ed.FFN())
    monkeypatch.setattr(ed.FFN, "__module__", "ecodrive.moved")
    monkeypatch.setattr(ed.FFN, "build", None)
    assert compute_fingerprint(ed.FFN()) == original


def test_list_counts_only_if_the_function_reads_it():
    rewards = []
    writer = lambda: rewards.append(1)  # noqa: E731
    reader = lambda: rewards.append(len(rewards))  # noqa: E731
    writer_fingerprint = compute_fingerprint(writer)
    reader_fingerprint = compute_fingerprint(reader)
    writer()
    assert compute_fingerprint(writer) == writer_fingerprint
    assert compute_fingerprint(reader) != reader_fingerprint


def test_seed_of_a_space_counts():
    assert compute_fingerprint(gym.spaces.Box(0, 1, seed=0)) != compute_fingerprint(gym.spaces.Box(0, 1, seed=1))


def test_densely_cyclic_graph_terminates():
    nodes = [[index] for index in range(30)]
    for node in nodes:
        node.extend(nodes)
    original = compute_fingerprint(nodes)
    assert compute_fingerprint(copy.deepcopy(nodes)) == original
    nodes[-1][0] = -1
    assert compute_fingerprint(nodes) != original


def test_unknown_state_raises_fingerprint_error_naming_the_part():
    samples = (index for index in range(3))
    with pytest.raises(FingerprintError, match=r"\['reward'\] -> samples.*generator"):
        compute_fingerprint({"reward": lambda: next(samples)})
    with pytest.raises(FingerprintError, match="uses globals"):
        compute_fingerprint(lambda name: globals()[name])
