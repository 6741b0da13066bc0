"""Run the examples, the notebooks and the manual's Python snippets, with shortened training."""

import json
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import ecodrive as ed
from ecodrive.bus.baselines.frontier import build_tuning_simulator
from ecodrive.bus.logs import driver_fitting
from ecodrive.bus.reporting import findings

ROOT_DIRECTORY = Path(__file__).parents[1]
EXAMPLE_DIRECTORY = ROOT_DIRECTORY / "examples"
NOTEBOOK_PATHS = sorted(ROOT_DIRECTORY.glob("notebooks/*.ipynb"))
MARKDOWN_PATHS = [ROOT_DIRECTORY / "README.md", *sorted(ROOT_DIRECTORY.glob("docs/**/*.md"))]
MAX_NOTEBOOK_BYTES = 20_000

TRAINING_STEPS = 640
WARMUP_STEPS = 512
OFFLINE_UPDATES = 10


def read_snippets(page_path):
    return re.findall(r"```python\n(.*?)```", page_path.read_text(encoding="utf-8"), re.DOTALL)


def format_test_id(path):
    return path.relative_to(ROOT_DIRECTORY).as_posix()


@pytest.fixture(autouse=True)
def use_temporary_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def shorten_training(monkeypatch):
    """Limit every training call to a few updates. Studies run in a thread, where these patches also apply."""
    train = ed.train
    train_population = ed.train_population
    fit_qdt = ed.QDT.fit
    imitate = ed.imitate

    def train_shortened(agent, env, steps, **options):
        return train(agent, env, TRAINING_STEPS, **options | {"warmup_steps": WARMUP_STEPS})

    def train_population_shortened(agents, env_list, steps, **options):
        return train_population(agents, env_list, TRAINING_STEPS, **options | {"warmup_steps": WARMUP_STEPS})

    def fit_qdt_shortened(self, episodes, steps=None, **options):
        return fit_qdt(self, episodes, OFFLINE_UPDATES, **options)

    def imitate_shortened(agent, teacher, env, steps, **options):
        return imitate(agent, teacher, env, TRAINING_STEPS, **options)

    monkeypatch.setattr(ed, "imitate", imitate_shortened)
    monkeypatch.setattr(ed, "train", train_shortened)
    monkeypatch.setattr(ed, "train_population", train_population_shortened)
    monkeypatch.setattr(ed.QDT, "fit", fit_qdt_shortened)
    monkeypatch.setattr(ed, "hand_over", partial(ed.hand_over, steps=OFFLINE_UPDATES))
    monkeypatch.setattr(driver_fitting, "build_tuning_simulator", partial(build_tuning_simulator, effort=0.02))
    monkeypatch.setattr(findings, "tune_baseline", partial(ed.bus.tune_baseline, effort=0.02))
    with ThreadPoolExecutor(1) as executor:
        monkeypatch.setattr(ed, "study", partial(ed.study, executor=executor))
        yield


@pytest.fixture
def write_input_files(tmp_path, feed):
    """Write synthetic versions of the files that the snippets read."""
    feed.rename(tmp_path / "gtfs")
    (tmp_path / "signals.csv").write_text("position_m,cycle,green\n250,60,30\n")
    (tmp_path / "cell.csv").write_text("soc,ocv_v\n0,3.0\n1,4.2\n")

    times_s = np.arange(600)
    cycle = pd.DataFrame({"time_s": times_s, "speed_kmh": np.minimum(times_s, 80)})
    cycle.to_csv(tmp_path / "route.csv", index=False)

    speeds_rpm = np.tile([800, 1_400, 2_000], 3)
    torques_nm = np.repeat([0, 500, 1_000], 3)
    fuel_g_per_s = ed.truck.Engine.willans().at(speeds_rpm, torques_nm)
    fuel_map = pd.DataFrame({"speed_rpm": speeds_rpm, "torque_nm": torques_nm, "fuel_g_per_s": fuel_g_per_s})
    fuel_map.to_csv(tmp_path / "engine.csv", index=False)

    (tmp_path / "logs").mkdir()
    logs = ed.bus.synthetic_logs(4, corridor=ed.bus.corridor())
    logs.to_csv(tmp_path / "logs" / "day.csv", index=False)


@pytest.mark.usefixtures("write_input_files")
@pytest.mark.parametrize("page_path", [path for path in MARKDOWN_PATHS if read_snippets(path)], ids=format_test_id)
def test_snippets_of_a_page_run_as_one_script(page_path):
    namespace = {}
    exec("\n".join(read_snippets(page_path)), namespace)
    assert namespace["ed"] is ed


@pytest.mark.parametrize("notebook_path", NOTEBOOK_PATHS, ids=format_test_id)
def test_notebook_computes_results(notebook_path):
    namespace = {"__name__": "notebook"}
    for cell in json.loads(notebook_path.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    assert len(namespace["results"]) > 0


@pytest.mark.parametrize("notebook_path", NOTEBOOK_PATHS, ids=format_test_id)
def test_notebook_stores_no_large_outputs(notebook_path):
    assert notebook_path.stat().st_size < MAX_NOTEBOOK_BYTES


@pytest.mark.parametrize(
    ("command", "output_path"),
    [
        ("demo.py", "runs/demo/bus.gif"),
        ("own_encoder.py", "runs/convolution/agent.json"),
        ("bus_from_logs.py", "runs/bus_from_logs/segment_profile.png"),
        ("pack_size.py", "runs/pack_size/pack_size.png"),
        ("train_shipped.py truck-preview out --iterations 1 --trips 3", "out/policy.json"),
        ("train_bus.py out", "out/policy.json"),
    ],
)
def test_example_writes_its_output(monkeypatch, command, output_path):
    monkeypatch.setattr(sys, "argv", command.split())
    runpy.run_path(str(EXAMPLE_DIRECTORY / sys.argv[0]), run_name="__main__")
    assert Path(output_path).stat().st_size > 0


def test_custom_agent_example_prints_a_valid_pendulum_return(capsys):
    runpy.run_path(str(EXAMPLE_DIRECTORY / "own_agent.py"), run_name="__main__")
    mean_return = float(re.search(r"Mean return: (\S+)", capsys.readouterr().out)[1])
    # Pendulum-v1 has 200 steps, with rewards from -16.3 to 0.
    assert -16.3 * 200 < mean_return < 0


def test_fmu_matches_the_policy_in_fmpy():
    output = subprocess.check_output([sys.executable, EXAMPLE_DIRECTORY / "fmu.py"], text=True)
    max_error_nm = float(re.search(r"at most (\S+) Nm", output)[1])
    assert max_error_nm < 1
