"""Run both papers' reproduction scripts at the quick scale, and check their tables and figures."""

import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ecodrive as ed

BENCHMARK_DIRECTORY = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def run_reproduction(monkeypatch, tmp_path):
    """Yield a function that runs a script and returns its output directory. Studies use one thread, to limit load."""

    def run_script(vehicle, *arguments):
        script_path = str(BENCHMARK_DIRECTORY / f"reproduce_{vehicle}.py")
        monkeypatch.setattr(sys, "argv", [script_path, "--scale", "quick", "--out", str(tmp_path), *arguments])
        runpy.run_path(script_path, run_name="__main__")
        return tmp_path / f"{vehicle}_quick"

    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)
    with ThreadPoolExecutor(1) as executor:
        monkeypatch.setattr(ed, "study", partial(ed.study, executor=executor))
        yield run_script


def test_truck_reproduction_writes_its_tables_and_figures(run_reproduction, tmp_path):
    cycle_path = tmp_path / "cruise.csv"
    times_s = np.arange(200)
    pd.DataFrame({"time_s": times_s, "speed_mph": np.minimum(times_s, 55)}).to_csv(cycle_path, index=False)

    output_directory = run_reproduction("truck", "--hhddt", str(cycle_path))

    ablations = pd.read_csv(output_directory / "ablations.csv")
    agent_counts = ablations.groupby("stage", sort=False).size()
    assert agent_counts.tolist() == [11, 3, 3, 3]
    assert np.isfinite(ablations["0"]).all()  # the column of seed 0
    dp_comparison = pd.read_csv(output_directory / "table_3.csv", header=[0, 1], index_col=[0, 1, 2])
    assert len(dp_comparison) == 3 * 3 * 4  # training regimes, cycles and controllers
    for figure_number in range(3, 9):
        assert (output_directory / f"figure_{figure_number}.png").exists()


def test_bus_reproduction_writes_its_tables_and_figures(run_reproduction):
    output_directory = run_reproduction("bus")

    learners = pd.read_csv(output_directory / "learners.csv")
    assert set(learners.learner) == {"SAC", "PPO", "TD3"}
    offline_results = pd.read_csv(output_directory / "table_3_synthetic_logs.csv")
    assert set(offline_results.controller) == {"driver", "QDT"}
    comparison = pd.read_csv(output_directory / "against_krauss.csv")
    krauss_times_s = comparison.query("controller == 'Krauss' and metric == 'time_s'")["mean"]
    assert len(krauss_times_s) == 2 * 3  # settings and layouts
    assert krauss_times_s.between(120, 320).all()
    for figure_name in ("figure_7", "figure_8", "learners"):
        assert (output_directory / f"{figure_name}.png").exists()
