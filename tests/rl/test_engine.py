import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from fixtures import SMALL_ENCODERS, CounterEnv, get_weights, has_same_weights, make_filled_replay

import ecodrive as ed
from ecodrive.rl.engine import compiler
from ecodrive.rl.engine.compile_cache import use_persistent_cache
from ecodrive.rl.engine.matmul_decompositions import decompose_matmul
from ecodrive.rl.engine.threads import use_cores, use_torch_threads

SMALL_FFN = SMALL_ENCODERS["ffn"]


@dataclass(frozen=True)
class CumulativeSum(ed.Encoder):
    context: int = 3

    def build(self, observation_size, action_size):
        return CumulativeSumModule(observation_size, 8)


class CumulativeSumModule(torch.nn.Linear):
    def forward(self, window):
        return super().forward((window.observations * window.mask[..., None]).cumsum(1)).tanh()


@pytest.fixture
def compiled_functions(monkeypatch):
    """The functions that were passed to the compiler, which is not run."""
    functions = []
    monkeypatch.setattr(compiler, "compile_function", lambda function, *_: functions.append(function) or function)
    return functions


# Each encoder is differentiated in one step and evaluated in the other, so two agents cover them all.
@pytest.mark.filterwarnings("error:Training continues")
@pytest.mark.parametrize(
    ("agent_type", "actor", "critic"),
    [
        (ed.SAC, ed.DT(context=3, width=8, heads=2, hidden=(8,)), ed.GRU(context=3, width=8, layers=1, hidden=(8,))),
        (ed.TD3, CumulativeSum(hidden=(16,)), SMALL_FFN),
    ],
    ids=["sac-dt-gru", "td3-custom-ffn"],
)
def test_compiled_updates_on_two_threads_match_eager_ones(agent_type, actor, critic):
    eager_agent = agent_type(CounterEnv(), actor, critic, batch_size=16, compile=False)
    compiled_agent = agent_type(CounterEnv(), actor, critic, batch_size=16, compile=True)
    eager_agent.update(make_filled_replay(), 20)
    with use_cores(2):
        compiled_agent.update(make_filled_replay(), 20)
    np.testing.assert_allclose(get_weights(compiled_agent), get_weights(eager_agent), atol=1e-4)


def test_a_second_thread_changes_no_result():
    def train_with_threads(thread_count):
        agent = ed.SAC(CounterEnv(), SMALL_ENCODERS["gru"], SMALL_ENCODERS["gru"], batch_size=8)
        ed.train(agent, CounterEnv(), 14, warmup_steps=10, updates_per_step=10, threads=thread_count, progress=False)
        return agent

    assert has_same_weights(train_with_threads(1), train_with_threads(2))


@pytest.mark.parametrize(
    ("left_shape", "right_shape", "tolerance"),
    [((2, 64, 128), (2, 128, 1), 1e-6), ((2, 63, 18), (2, 18, 128), 1e-6), ((128, 256), (256, 256), 1e-2)],
    ids=["thin", "blocked", "bfloat16"],
)
def test_decomposed_products_match_float64(left_shape, right_shape, tolerance):
    from torch._inductor import inductor_prims  # noqa: F401

    generator = torch.Generator().manual_seed(0)
    left = torch.randn(left_shape, generator=generator)
    right = torch.randn(right_shape, generator=generator)
    expected = left.double() @ right.double()
    actual = decompose_matmul(left, right, use_register_blocking=True, use_bfloat16=True)
    assert (actual - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(("steps", "expected_count"), [(30, 0), (10_000, 2)])
def test_only_long_runs_compile_and_from_their_first_update(compiled_functions, steps, expected_count):
    options = {"warmup_steps": 10, "log_every": 20, "callbacks": [lambda *_: True], "progress": False}
    ed.train(ed.SAC(CounterEnv(), SMALL_FFN, SMALL_FFN), CounterEnv(), steps, **options)
    assert len(compiled_functions) == expected_count


@pytest.mark.parametrize(("context", "expected_count"), [(10, 2), (100, 0)])
def test_a_long_recurrence_stays_eager(compiled_functions, context, expected_count):
    encoder = ed.GRU(context=context, width=4)
    agent = ed.SAC(CounterEnv(), encoder, encoder, batch_size=2)
    agent.planned_updates = 1_000_000
    agent.update(make_filled_replay())
    assert len(compiled_functions) == expected_count


def get_compiler_cache_directory():
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    outer_directory = cache_dir()
    with use_persistent_cache():
        directory = cache_dir()
    assert cache_dir() == outer_directory
    return Path(directory)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no XDG_CACHE_HOME")
def test_compiled_code_is_cached_in_the_user_cache_directory_if_that_is_writable(monkeypatch, tmp_path):
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert get_compiler_cache_directory().is_relative_to(tmp_path / "ecodrive")

    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert get_compiler_cache_directory().name.startswith("torchinductor_")


def test_a_configured_compiler_cache_directory_is_kept(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    assert get_compiler_cache_directory() == tmp_path


def test_training_continues_without_a_compiler(monkeypatch):
    monkeypatch.setitem(compiler.INDUCTOR_OPTIONS, "cpp.cxx", ("no-such-compiler",))
    agent = ed.SAC(CounterEnv(), ed.FFN(hidden=(7,)), ed.FFN(hidden=(7,)), compile=True)
    with pytest.warns(UserWarning, match="without compiling"):
        ed.train(agent, CounterEnv(), 30, warmup_steps=10, progress=False)
    assert agent.updates > 10


@pytest.mark.parametrize("thread_count", [1, 2, 4])
def test_global_torch_state_is_unchanged(thread_count):
    with use_torch_threads(3):
        rng_state = torch.get_rng_state()
        agent = ed.SAC(CounterEnv(), SMALL_ENCODERS["gru"], batch_size=4)
        ed.train(agent, CounterEnv(), 30, warmup_steps=10, progress=False, threads=thread_count)
        assert torch.get_num_threads() == 3
        assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize("threads", [0, -1, 1.5])
def test_an_invalid_thread_count_raises_value_error(threads):
    agent = ed.SAC(CounterEnv(), SMALL_FFN, SMALL_FFN)
    message = f"threads must be an integer >= 1, got {threads}"
    with pytest.raises(ValueError, match=message):
        ed.train(agent, CounterEnv(), 10, threads=threads, progress=False)
    with pytest.raises(ValueError, match=message):
        ed.train_population([agent], [CounterEnv()], 10, threads=threads, progress=False)
