"""The route report, on synthetic logs."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.bus import Advisory, Bus, Corridor, Krauss, Signal
from ecodrive.bus.baselines.frontier import build_tuning_simulator
from ecodrive.bus.logs import driver_fitting
from ecodrive.bus.reporting import findings

RUN_COUNT = 20
TARIFF = {"trips_per_year": 1e4, "price_per_kwh": 0.5, "currency": "<i>"}
LOGGED_CORRIDOR = Corridor(1_000, [100, 500, 900], [Signal(300, 60, 25)], traffic_per_h=0)


class TimeConditionedDriver:
    """A stand-in for a policy that was trained with ``time_kw`` from 0 to 100."""

    conditioned = SimpleNamespace(spec=SimpleNamespace(features=("time_kw",), centers=(50,), scales=(50,)))

    def start(self, envs):
        return Krauss().start(envs)

    def fix_features(self, time_kw):
        return Krauss(speed_factor=0.5 + time_kw / 200)


@pytest.fixture(scope="module", autouse=True)
def shorten_searches():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(driver_fitting, "build_tuning_simulator", partial(build_tuning_simulator, effort=0.1))
        monkeypatch.setattr(findings, "tune_baseline", partial(ed.bus.tune_baseline, families=["krauss"], effort=0.2))
        yield


@pytest.fixture(scope="module")
def logs():
    return ed.bus.synthetic_logs(12, corridor=LOGGED_CORRIDOR)


@pytest.fixture(scope="module")
def corridor(logs):
    estimate = ed.bus.corridor_from_logs(logs, traffic_per_h=0)
    return replace(estimate, stop_names=["<b>A & B</b>", "$x"], name="<script>")


@pytest.fixture(scope="module")
def fitted_driver(logs, corridor):
    return ed.bus.fit_driver(logs, corridor, Bus())


@pytest.fixture
def write_report(tmp_path, monkeypatch, corridor, fitted_driver):
    """Return a function that writes a report, and returns its savings by driver and its page without image data."""
    monkeypatch.setattr(findings, "fit_driver", lambda *_: fitted_driver)

    def write(policy, **settings):
        path = tmp_path / "report.html"
        savings = ed.bus.report(path, policy, corridor, bus=Bus(), runs=RUN_COUNT, **TARIFF, **settings)
        return savings.set_index("driver"), re.sub(r"base64,[^\"]*", "", path.read_text("utf-8"))

    return write


def test_page_shows_assumptions_and_escapes_names(write_report, logs):
    _, page = write_report(Advisory(), logs=logs, features=["speed_mps", ed.Feature("<u>", lambda q: q.speed_mps)])
    for text in ("&lt;b&gt;A &amp; B&lt;/b&gt;", "&lt;u&gt;", "timings of 1 are estimated", "not calibrated"):
        assert text in page
    for text in ("Time-space diagram", "Speed along the route", "Mid-block stops", "drag_coefficient", "speed_factor"):
        assert text in page
    for text in ("<b>", "<i>", "<u>", "<script>", "http", "nan"):
        assert text not in page


def test_earlier_policy_pays_auxiliary_load_until_fitted_driver_arrives(write_report, logs, corridor, fitted_driver):
    savings, page = write_report(Advisory(), logs=logs)
    results = ed.bus.evaluate({"policy": Advisory(), "driver": fitted_driver}, RUN_COUNT, corridor=corridor)
    means = results.assign(load_kw=3600 * results.auxiliary_kwh / results.time_s).groupby("controller").mean()
    waiting_s = means.time_s["driver"] - means.time_s["policy"]
    policy_kwh = means.energy_kwh["policy"] + means.load_kw["policy"] * waiting_s / 3600
    expected_yearly_kwh = 1e4 * (means.energy_kwh["driver"] - policy_kwh)

    assert f"It arrives {waiting_s:.0f} s earlier" in page
    assert "cannot be set" in page
    assert savings.index.tolist() == ["fitted", "tuned"]
    assert savings.yearly_kwh["fitted"] == pytest.approx(expected_yearly_kwh)
    amounts = [float(text.replace(",", "")) for text in re.findall(r"<strong>([-\d,]+) ", page)]
    assert amounts == pytest.approx([expected_yearly_kwh, 0.5 * expected_yearly_kwh], abs=1)


def test_time_conditioned_policy_keeps_logged_pace(write_report, logs):
    savings, page = write_report(TimeConditionedDriver(), logs=logs)
    assert abs(savings.time_change_pct["fitted"]) < 0.5
    assert "weight of time was set" in page


@pytest.mark.parametrize(("power_factor", "sign"), [(1.2, "-"), (0.8, "+")])
def test_energy_mismatch_gives_no_yearly_saving(write_report, logs, power_factor, sign):
    savings, page = write_report(Advisory(), logs=logs.assign(power_kw=power_factor * logs.power_kw))
    assert savings.yearly_kwh.isna().all()
    assert f"misses the logged energy by {sign}" in page
    assert "No yearly saving" in page
    assert "trips a year" not in page


def test_time_mismatch_gives_no_yearly_saving(write_report, logs, monkeypatch):
    monkeypatch.setattr(findings, "fit_driver", lambda *_: Krauss(speed_factor=0.45))
    savings, page = write_report(Advisory(), logs=logs)
    assert savings.yearly_kwh.isna().all()
    assert "misses the logged trip time by +" in page


def test_reference_lists_columns_in_order(write_report):
    page = (Path(__file__).parents[2] / "docs" / "reference" / "bus.md").read_text("utf-8")
    section = page.split("## Report columns")[1].split("\n## ")[0]
    savings, _ = write_report(Advisory())
    assert re.findall(r"^\| `(\w+)`", section, re.MULTILINE) == ["driver", *savings]


def test_slower_policy_gives_no_yearly_saving(write_report, logs):
    savings, page = write_report(Krauss(speed_factor=0.5), logs=logs)
    assert savings.yearly_kwh.isna().all()
    assert "cannot keep the logged pace" in page


def test_without_logs_baseline_is_tuned_driver_at_equal_time(write_report):
    savings, page = write_report(Krauss(speed_factor=0.85))
    assert savings.index.tolist() == ["tuned"]
    assert abs(savings.time_change_pct["tuned"]) < 1
    # Among Krauss drivers, the tuned one is the best.
    assert savings.saving_pct["tuned"] < 0
    assert np.isfinite(savings.yearly_kwh["tuned"])
    assert "No logs were given" in page
    assert "uses more energy" in page


def test_unfinished_runs_raise_value_error(tmp_path):
    with pytest.raises(ValueError, match="did not finish 2 of 2"):
        ed.bus.report(tmp_path / "report.html", ConstantController(-3.0), Corridor(50), runs=2, **TARIFF)
