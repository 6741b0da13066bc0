"""The forward simulator, against the quasi-static one and against closed-form responses."""

import numpy as np
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.truck import Battery, Cycle, Forward, Truck

ENGINE_OFF = ConstantController(-1)
STEADY_CRUISE = Cycle([22] * 300, 0.01)


def test_steady_state_matches_quasi_static_simulator():
    controller = ConstantController([0.3, 0.2])
    expected = ed.truck.trace(controller, STEADY_CRUISE).iloc[-1]
    actual = ed.truck.trace(controller, STEADY_CRUISE, forward=Forward()).iloc[-1]
    for column in ("load_kw", "fuel_g", "battery_kw", "battery_loss_kw", "engine_rpm", "charge_value_g"):
        assert actual[column] == pytest.approx(expected[column], rel=1e-3), column


def test_engine_speed_and_polarization_are_first_order_lags():
    forward = Forward(speed_lag_s=2, rc_share=0.5)
    trace = ed.truck.trace(ConstantController([1, 1]), Cycle([0] * 200), forward=forward, initial_soc=0.3)
    assert trace.engine_rpm[2] == pytest.approx(600 + 1_700 * (1 - np.exp(-1)))
    assert trace.battery_loss_kw[12] < 0.8 * trace.battery_loss_kw[150]


def test_driver_follows_cycle_and_energy_is_conserved():
    trace = ed.truck.trace(ConstantController(), ed.truck.cycle("hwfet"), forward=Forward())
    assert (trace.speed_mps - trace.cycle_speed_mps).abs().median() < 0.1
    expected_kj = (trace.load_kw - trace.generator_kw + trace.battery_loss_kw + trace.dumped_kw).sum()
    assert -trace.stored_kwh.diff().sum() * 3600 == pytest.approx(expected_kj)


def test_guard_correction_matches_quasi_static_simulator():
    cycle = ed.truck.cycle("hwfet")
    expected = ed.truck.trace(ENGINE_OFF, cycle, initial_soc=0.06)
    actual = ed.truck.trace(ENGINE_OFF, cycle, initial_soc=0.06, forward=Forward())
    assert expected.correction_kw.sum() > 10_000
    assert actual.correction_kw.sum() == pytest.approx(expected.correction_kw.sum(), rel=0.05)


@pytest.mark.parametrize("forward", [None, Forward()], ids=["quasi_static", "forward"])
def test_reward_terms_with_empty_battery_match_closed_form(forward):
    """The guard makes the generator supply the whole load."""
    trace = ed.truck.trace(ENGINE_OFF, STEADY_CRUISE, initial_soc=0.05, forward=forward)
    price_g_per_kwh = trace.price_g_per_kwh.iloc[-2]
    row = trace.iloc[-1]
    assert row.correction_kw == pytest.approx(row.load_kw, rel=1e-3)
    assert row.charge_value_g == pytest.approx(price_g_per_kwh * row.load_kw / 3600, rel=1e-3)
    assert row.best_margin_g >= row.charge_value_g - row.fuel_g


def test_engine_off_has_no_charge_value():
    trace = ed.truck.trace(ENGINE_OFF, ed.truck.cycle("us06_highway"), forward=Forward())
    assert trace.fuel_g.sum() == 0
    assert (trace.charge_value_g == 0).all()


def test_baseline_is_negative_when_guard_forces_inefficient_operation():
    truck = Truck(battery=Battery(max_discharge_c=0.1))
    expected_g = ed.truck.trace(ENGINE_OFF, STEADY_CRUISE, truck=truck).best_margin_g.iloc[-1]
    actual_g = ed.truck.trace(ENGINE_OFF, STEADY_CRUISE, truck=truck, forward=Forward()).best_margin_g.iloc[-1]
    assert expected_g < 0
    assert actual_g == pytest.approx(expected_g, rel=1e-3)
