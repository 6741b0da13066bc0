"""The quasi-static model and the rewards, against conservation laws, closed forms and measured maps."""

import numpy as np
import pandas as pd
import pytest
from fixtures import ConstantController
from scipy.integrate import trapezoid

import ecodrive as ed
from ecodrive.truck import Battery, Cycle, Engine, Truck

ENGINE_OFF = ConstantController(-1)
DIESEL_KJ_PER_G = 42.7
MAX_ENGINE_EFFICIENCY = 0.45


@pytest.mark.parametrize("seed", range(8))
def test_energy_is_conserved_and_limits_hold_under_random_actions(seed):
    rng = np.random.default_rng(seed)
    battery = Battery(max_discharge_c=3).scaled(rng.choice([3, 20, 320]))
    trace = ed.truck.trace(
        ConstantController(seed=seed),
        ed.truck.synthetic_cycle(seed, 900),
        truck=Truck(battery=battery),
        initial_soc=rng.choice([0.05, 0.5, 0.95]),
    )
    supply_kw = trace.generator_kw + trace.battery_kw + trace.unmet_kw - trace.dumped_kw
    assert np.allclose(supply_kw, trace.load_kw, atol=1e-9)
    internal_kw = trace.battery_kw + trace.battery_loss_kw
    assert -trace.stored_kwh.diff()[1:].to_numpy() * 3600 == pytest.approx(internal_kw[1:], abs=1e-8)

    socs = np.linspace(trace.soc.iloc[0], trace.soc.iloc[-1], 500)
    expected_change_kwh = trapezoid(battery.ocv_v(socs), socs) * battery.capacity_ah / 1e3
    change_kwh = trace.stored_kwh.iloc[-1] - trace.stored_kwh.iloc[0]
    assert change_kwh == pytest.approx(expected_change_kwh, abs=1e-4 * battery.capacity_kwh)

    shaft_kw = trace.engine_rpm * trace.engine_nm * np.pi / 30e3
    assert (trace.generator_kw <= shaft_kw + 1e-9).all()
    assert (shaft_kw <= MAX_ENGINE_EFFICIENCY * DIESEL_KJ_PER_G * trace.fuel_g).all()
    assert (trace.battery_loss_kw >= -1e-9).all()
    assert (trace.load_kw >= trace.wheel_kw + trace.friction_kw)[1:].all()
    assert trace.soc.between(0.05 - 1e-9, 0.95 + 1e-9).all()
    assert trace.battery_kw.between(-battery.capacity_kwh - 1e-9, 3 * battery.capacity_kwh + 1e-9).all()


def test_road_load_matches_closed_form():
    row = ed.truck.trace(ENGINE_OFF, Cycle([20] * 5, 0.02)).iloc[2]
    angle = np.arctan(0.02)
    expected_force_n = 36_287 * 9.81 * (0.0087 * np.cos(angle) + np.sin(angle)) + 0.5 * 1.2 * 0.6 * 8.48 * 20**2
    assert row.wheel_kw == pytest.approx(expected_force_n * 20 / 1e3)
    assert row.wheel_kw / (row.load_kw - Truck().accessories_kw) == pytest.approx(0.9, abs=0.03)


def test_start_and_idling_consume_fuel():
    trace = ed.truck.trace(ConstantController([-0.2, -1]), Cycle([0] * 5))
    assert trace.engine_rpm[2] == 600
    assert trace.fuel_g[2] > 0.1
    assert trace.fuel_g[1] - trace.fuel_g[2] == pytest.approx(10)


def compute_relative_bsfc(engine):
    """Return the BSFC at 1,400 rpm and five loads, relative to the lowest of them."""
    _, max_torque_nm = engine.torque_limits_nm(1400)
    bsfc_g_per_kwh = engine.bsfc_g_per_kwh(1400, max_torque_nm * np.array([1, 0.75, 0.5, 0.3, 0.2]))
    return bsfc_g_per_kwh / bsfc_g_per_kwh.min()


@pytest.mark.parametrize("name", ["ddc_s60", "vecto_12t"])
def test_default_engine_has_part_load_bsfc_of_measured_engine(data_directory, name):
    engine = Engine.willans()
    measured_engine = Engine.read(data_directory / "maps" / f"engine_{name}_fuel.csv")
    assert 190 < engine.bsfc_g_per_kwh(engine.speeds_rpm, engine.max_torque_nm).min() < 205
    assert compute_relative_bsfc(engine) == pytest.approx(compute_relative_bsfc(measured_engine), abs=0.06)


def test_wear_counts_charge_throughput_and_enters_reward():
    battery = Battery(wear_per_c=0)
    trace = ed.truck.trace(ENGINE_OFF, Cycle([22] * 900), truck=Truck(battery=battery))
    full_cycle_count = (0.85 - trace.soc.iloc[-1]) / 2
    assert trace.wear.sum() == pytest.approx(full_cycle_count / battery.life_cycles, rel=1e-3)

    quantities = trace.assign(best_fuel_g=1.0, cost_decrease_g=0.0)
    wear_penalties = ed.truck.PricedReward()(quantities) - ed.truck.PricedReward(battery_life_g=1e6)(quantities)
    assert wear_penalties.sum() == pytest.approx(1e6 * trace.wear.sum())


def test_paper_reward_has_signs_of_paper_text():
    quantities = pd.DataFrame({"soc": [0.10, 0.17, 0.5, 0.9], "fuel_g": [0, 0, 10, 0], "initial_soc": 0.8})
    assert list(ed.truck.PaperReward()(quantities)) == pytest.approx([-0.75, 0.05, -5 * 0.01 * 0.64, -0.5])


def test_equivalence_factor_is_causal():
    speeds_mps = ed.truck.synthetic_cycle(3, 600).speed
    cycle = Cycle(speeds_mps)
    changed_cycle = Cycle(np.concatenate([speeds_mps[:300], speeds_mps[300:-1][::-1], [0]]))
    expected = ed.truck.trace(ENGINE_OFF, cycle)
    changed_length_m = ed.truck.trace(ENGINE_OFF, changed_cycle).distance_m.iloc[-1]
    actual = ed.truck.trace(ENGINE_OFF, changed_cycle, stated_length=expected.distance_m.iloc[-1] / changed_length_m)
    columns = ["needed_duty", "price_g_per_kwh", "mean_demand_kw", "running_margin_g"]
    assert np.allclose(actual[columns][:298], expected[columns][:298])


def test_correction_penalty_charges_for_relying_on_guard():
    truck = Truck(battery=Battery(max_discharge_c=3).scaled(70))
    trace = ed.truck.trace(ENGINE_OFF, Cycle([22] * 100), truck=truck, initial_soc=0.05)
    quantities = trace.assign(best_fuel_g=1.0, cost_decrease_g=0.0)
    penalties_g = ed.truck.PricedReward()(quantities) - ed.truck.PricedReward(correction_g_per_kwh=36)(quantities)
    assert trace.generator_kw.sum() > 0
    np.testing.assert_allclose(penalties_g, trace.generator_kw / 100, atol=1e-9)
