"""No argument makes a kernel index out of bounds. With NUMBA_BOUNDSCHECK=1, such an index raises IndexError."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.bus import IDM, Advisory, Bus, BusVectorEnv, Corridor, Krauss, Scenario, Signal

CORRIDOR = Corridor(300, [100, 200], [Signal(150, 30, 15)], speed_limits=[(120, 8)], dwell_s=2, traffic_per_h=600)


def draw_scenario(corridor=CORRIDOR):
    return Scenario.draw(corridor, Bus(), np.random.default_rng(0))


def replace_cell(scenario, table_name, field, row, value):
    table = getattr(scenario, table_name).copy()
    table[field][row] = value
    return replace(scenario, **{table_name: table})


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda scenario: replace(scenario, corridor=Corridor(5_000)), "match the scenario's corridor"),
        (lambda scenario: replace(scenario, signals=scenario.signals[:-1]), "signals"),
        (lambda scenario: replace(scenario, stops=scenario.stops[:-1]), "stops"),
        (lambda scenario: replace(scenario, stops=np.zeros(3)), "dtype"),
        (lambda scenario: replace(scenario, cars=scenario.cars[:-1]), "sentinel"),
        (lambda scenario: replace(scenario, cars=scenario.cars[:0]), "non-empty"),
        (lambda scenario: replace(scenario, seed=-1), "seed"),
        (lambda scenario: replace(scenario, auxiliary_kw=np.nan), "auxiliary_kw"),
        (lambda scenario: replace_cell(scenario, "signals", "cycle_ticks", 0, 0), "cycle_ticks"),
        (lambda scenario: replace_cell(scenario, "stops", "dwell_s", 0, np.nan), "dwell_s"),
        (lambda scenario: replace_cell(scenario, "cars", "position_m", 0, 1e8), "position_m"),
        (lambda scenario: replace_cell(scenario, "cars", "signal_index", 0, 2), "signal_index"),
        (lambda scenario: replace_cell(scenario, "cars", "section_index", 0, -1), "section_index"),
        (lambda scenario: replace_cell(scenario, "cars", "departure_tick", 0, 500), "sorted"),
    ],
)
def test_inconsistent_scenario_raises_value_error(modify, message):
    with pytest.raises(ValueError, match=message):
        BusVectorEnv(scenarios=[modify(draw_scenario())])


def test_editing_a_scenario_after_env_creation_has_no_effect():
    scenario = draw_scenario()
    envs = BusVectorEnv(scenarios=[scenario])
    expected = ed.episode_returns(Krauss(), envs, 1)
    scenario.signals["position_m"] = 0
    scenario.cars["departure_tick"] = 0
    assert ed.episode_returns(Krauss(), envs, 1) == expected


def test_scenario_may_have_more_cars_than_its_corridor_draws():
    scenario = replace(draw_scenario(), corridor=replace(CORRIDOR, traffic_per_h=0))
    expected = ed.episode_returns(Krauss(), BusVectorEnv(scenarios=[draw_scenario()]), 1)
    assert ed.episode_returns(Krauss(), BusVectorEnv(scenarios=[scenario]), 1) == expected


def test_recording_ends_at_time_limit():
    envs = BusVectorEnv(corridor=Corridor(10, traffic_per_h=0), record=True, interval_s=10)
    envs.reset(seed=0)
    truncation_ticks = [envs.quantities.tick[0] for _ in range(30) if envs.step([[-3.0]])[3][0]]
    assert len(truncation_ticks) > 1
    assert set(truncation_ticks) == {envs.world.trace.shape[1] - 1}


@pytest.mark.parametrize(
    "corridor",
    [
        Corridor(10, [0, 10], [Signal(2, 10, 4), Signal(10, 10, 4)], speed_limits=[(10, 2)], grades=[(0, -0.2)]),
        Corridor(400, signals=[Signal(5 * index, 10, 7) for index in range(1, 81)], traffic_per_h=1_200),
        Corridor(400, range(5, 300, 5), [Signal(400, 10, 7)], dwell_s=0.1),
        Corridor(3_000, speed_limit_mps=36, grades=[(start_m, -0.2) for start_m in range(0, 3_001, 10)]),
    ],
    ids=["features_at_both_ends", "many_signals", "many_stops_before_signal", "many_sections"],
)
def test_extreme_corridors_and_actions_stay_within_tables(corridor):
    controllers = {
        "huge_action": ConstantController(1e300),
        "krauss": Krauss(braking_mps2=0.1),
        "idm": IDM(),
        "advisory": Advisory(),
    }
    results = ed.bus.evaluate(controllers, 1, corridor=corridor, bus=Bus(max_power_kw=10_000))
    assert results.finished[0]
    assert results.speeding.sum() == 0


def test_baseline_before_first_reset_stays_within_tables():
    envs = BusVectorEnv(2)
    action_function = Krauss().start(envs)
    # The state is all zeros, including the mass.
    with pytest.raises(ZeroDivisionError):
        action_function(None, None, None)


def test_damaged_state_is_refused_or_stays_within_tables():
    envs = BusVectorEnv(2, corridor=CORRIDOR, record=True)
    envs.reset(seed=0)
    for _ in range(5):
        envs.step(np.ones((2, 1)))
    state = envs.state_dict()

    refused_names = set()
    for name, values in state["simulator"].items():
        damaged_values = [-5, 0, 3, 10**9] + ([np.nan, 0.5] if values.dtype == float else [])
        for damaged_value in damaged_values:
            damaged_arrays = state["simulator"] | {name: np.full_like(values, damaged_value)}
            try:
                envs.load_state_dict(state | {"simulator": damaged_arrays})
            except ValueError:
                refused_names.add(name)
                continue
            with contextlib.suppress(ZeroDivisionError):
                for _ in range(10):
                    envs.step(np.full((2, 1), 3.0))
    assert {"bus_stop_index", "bus_speed_mps", "car_signal_index", "scenario_corridor_index"} <= refused_names


def test_state_of_other_env_is_refused_without_any_change():
    source_envs = BusVectorEnv(2, corridor=CORRIDOR)
    source_envs.reset(seed=0)
    for envs in (BusVectorEnv(3, corridor=CORRIDOR), BusVectorEnv(2), BusVectorEnv(2, corridor=CORRIDOR, record=True)):
        envs.reset(seed=1)
        expected = envs.state_dict()
        with pytest.raises(ValueError, match="saved"):
            envs.load_state_dict(source_envs.state_dict())
        np.testing.assert_equal(envs.state_dict(), expected)
