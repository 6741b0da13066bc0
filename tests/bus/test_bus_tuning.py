"""`tune_baseline`, and the compiled episodes that it runs."""

from dataclasses import replace

import numpy as np
import pytest

import ecodrive as ed
from ecodrive.bus import IDM, Advisory, Bus, Coasting, Corridor, Krauss, Signal
from ecodrive.bus.baselines.episodes import DriverSimulator
from ecodrive.bus.baselines.frontier import get_frontier_search
from ecodrive.bus.scenario import draw_evaluation_scenario

CORRIDOR = Corridor(600, [250], [Signal(420, 50, 25)], traffic_per_h=60)
EFFORT = 0.1


@pytest.mark.parametrize(
    "corridor",
    [
        replace(CORRIDOR, traffic_per_h=500, grades=[(100, 0.04), (300, -0.03)], speed_limits=[(330, 9)]),
        Corridor(1_100, [500], [Signal(200, 50, 20, v2i=False), Signal(1_000, 60, 20, timing_error_s=5)]),
    ],
)
def test_compiled_episodes_equal_evaluate(corridor):
    drivers = [Krauss(), IDM(), Advisory(), Coasting(advisory=False), Coasting()]
    results = ed.bus.evaluate(dict(enumerate(drivers)), 4, corridor=corridor)
    expected = results.groupby("controller")[["time_s", "energy_kwh"]].mean()
    scenarios = [draw_evaluation_scenario(corridor, Bus(), run_index, seed=0) for run_index in range(4)]
    means = DriverSimulator(scenarios, Bus()).compute_means(drivers)
    assert means.time_s == pytest.approx(expected.time_s.to_numpy(), rel=1e-9)
    assert means.energy_kwh == pytest.approx(expected.energy_kwh.to_numpy(), rel=1e-6)


def test_tuned_driver_keeps_the_time_and_beats_a_restricted_search():
    time_s = 100
    drivers = {
        "all": ed.bus.tune_baseline(time_s, CORRIDOR, effort=EFFORT),
        "krauss": ed.bus.tune_baseline(time_s, CORRIDOR, families=["krauss"], effort=EFFORT),
        "default": Krauss(),
    }
    assert (type(drivers["all"]), type(drivers["krauss"])) == (Coasting, Krauss)
    means = ed.bus.evaluate(drivers, 200, corridor=CORRIDOR).groupby("controller")[["time_s", "energy_kwh"]].mean()
    assert means.time_s["krauss"] == pytest.approx(time_s, rel=0.03)
    assert means.time_s["all"] < 1.02 * time_s
    assert np.all(np.diff(means.energy_kwh[["all", "krauss", "default"]]) > 0)


def test_tuning_does_not_depend_on_earlier_calls():
    expected = ed.bus.tune_baseline(105, CORRIDOR, families=["idm"], effort=EFFORT)
    get_frontier_search.cache_clear()
    assert ed.bus.tune_baseline(105, CORRIDOR, families=["idm"], effort=EFFORT) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time_s": 60}, r"as fast as time_s=60 .* needs \d+\.\d s"),
        ({"time_s": float("nan")}, "time_s"),
        ({"families": "idm"}, "families"),
        ({"families": ["dp"]}, "families"),
        ({"effort": 0}, "effort"),
    ],
)
def test_invalid_tuning_argument_raises_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        ed.bus.tune_baseline(**{"time_s": 100, "corridor": CORRIDOR, "families": ["idm"], "effort": EFFORT} | arguments)
