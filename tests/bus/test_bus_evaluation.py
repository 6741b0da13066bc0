"""Paired evaluation, statistics and plots."""

import numpy as np
import pandas as pd
import pytest
from fixtures import ConstantController
from PIL import Image
from scipy import stats

import ecodrive as ed
from ecodrive.bus import IDM, Advisory, Corridor, Krauss, Signal
from ecodrive.bus.evaluation import rollouts

DRIVERS = {"krauss": Krauss(), "gentle": Krauss.gentle(), "idm": IDM(), "advisory": Advisory()}


@pytest.fixture(scope="module")
def results():
    return ed.bus.evaluate(DRIVERS, 20, seed=3)


def test_runs_are_paired_across_controllers(results):
    auxiliary_loads = (results.auxiliary_kwh / results.time_s).groupby(results.run)
    assert auxiliary_loads.std().max() < 1e-12 < auxiliary_loads.mean().std()


def test_run_does_not_depend_on_run_count(results):
    pd.testing.assert_frame_equal(ed.bus.evaluate({"krauss": Krauss()}, 4, seed=3), results[:4])
    assert ed.bus.trace(Krauss(), 2, seed=3).time_s.iloc[-1] == pytest.approx(results.time_s[2])


def test_results_do_not_depend_on_env_count(results, monkeypatch):
    monkeypatch.setattr(rollouts, "MAX_RECORDED_TICKS", 30_000)
    pd.testing.assert_frame_equal(ed.bus.evaluate({"krauss": Krauss()}, 5, seed=3), results[:5])


def test_unfinished_runs_make_comparison_nan():
    results = ed.bus.evaluate({"standing": ConstantController(-3.0), "krauss": Krauss()}, 3)
    assert results.finished.tolist() == [False] * 3 + [True] * 3
    assert np.isnan(ed.bus.compare(results, "krauss").change_pct[0])


def test_comparison_matches_scipy(results):
    row = ed.bus.compare(results, "krauss").set_index(["controller", "metric"]).loc["idm", "time_s"]
    idm_times_s = results[results.controller == "idm"].time_s.to_numpy()
    baseline_times_s = results[results.controller == "krauss"].time_s.to_numpy()
    test = stats.ttest_rel(idm_times_s, baseline_times_s)
    expected_interval_pct = 100 * np.array(test.confidence_interval()) / baseline_times_s.mean()
    assert row.p_value == pytest.approx(test.pvalue)
    assert (row.change_low_pct, row.change_high_pct) == pytest.approx(expected_interval_pct)
    assert (row.low, row.high) == pytest.approx(stats.ttest_1samp(idm_times_s, 0).confidence_interval())


def test_pretrained_policy_saves_energy_on_unseen_corridor():
    results = ed.bus.evaluate({"policy": ed.pretrained("bus"), "krauss": Krauss()}, 30)
    change_pct = ed.bus.compare(results, "krauss").set_index(["controller", "metric"]).change_pct
    assert change_pct["policy", "energy_kwh"] < -15
    assert change_pct["policy", "time_s"] < 3


@pytest.mark.parametrize(
    ("plot_name", "column"),
    [("plot_time_space", "position_m"), ("plot_speed", "speed_mps"), ("plot_energy", "energy_kwh")],
)
def test_trace_plot_shows_column(plot_name, column):
    table = ed.bus.trace(Krauss())
    figure = getattr(ed.bus, plot_name)({"krauss": table})
    assert np.array_equal(figure.axes[0].lines[0].get_ydata(), table[column])


def test_plots_show_names_with_leading_underscore(results):
    table = ed.bus.trace(Krauss(), corridor=Corridor(100))
    figures = [plot({"_a": table, "a": table}) for plot in (ed.bus.plot_time_space, ed.bus.plot_speed)]
    figures.append(ed.bus.plot_trade_off(results.replace({"controller": {"krauss": "_a", "idm": "a"}})))
    for figure in figures:
        labels = [text.get_text().lstrip("\u200b") for text in figure.axes[0].get_legend().get_texts()]
        assert {"_a", "a"} <= set(labels)


def test_trade_off_plot_has_one_marker_per_controller(results):
    assert len(ed.bus.plot_trade_off(results).axes[0].containers) == len(DRIVERS)


def test_gif_has_a_frame_per_second_of_driving(tmp_path):
    ed.bus.record_gif(Krauss(), tmp_path / "run.gif", corridor=Corridor(200, [80], [Signal(150, 30, 20)]))
    with Image.open(tmp_path / "run.gif") as image:
        assert image.n_frames > 20
