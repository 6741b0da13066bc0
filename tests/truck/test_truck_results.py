"""The statuses and the fleet figures of `evaluate`."""

import numpy as np
import pytest
from fixtures import ConstantController
from scipy.integrate import trapezoid

import ecodrive as ed
from ecodrive.truck import DP, ECMS, Battery, Cycle, ElectricMachine, EnergyRates, Forward, Thermostat, Truck

HWFET = ed.truck.cycle("hwfet")
SMALL_BATTERY_TRUCK = Truck(mass_kg=18_000, battery=Battery(max_discharge_c=3).scaled(70))


def assert_is_unfinished(results, expected_status):
    assert results.status.tolist() == [expected_status]
    assert results.gap_to_dp_pct.isna().all() or expected_status == "missed target"
    assert ed.summarise(results.assign(seed=0), "fuel_g").iqm.isna().all()


def test_weak_motor_on_cycle_by_time_falls_behind():
    truck = Truck(motor=ElectricMachine.rated(50, 3_500, 3_900))
    results = ed.truck.evaluate({"ecms": ECMS()}, [HWFET], truck=truck, initial_soc=0.17)
    assert_is_unfinished(results, "fell behind")
    assert results.time_lost_s[0] == 0


@pytest.mark.parametrize(
    ("controller", "settings"),
    [(ECMS(), {"stated_length": 2}), (DP(final_soc=0), {}), (ConstantController(1), {})],
    ids=["overstated_length", "too_low", "too_high"],
)
def test_final_soc_far_from_target_misses_target(controller, settings):
    results = ed.truck.evaluate(
        {"controller": controller}, [HWFET.repeat(4)], truck=SMALL_BATTERY_TRUCK, target_soc=0.2, **settings
    )
    assert_is_unfinished(results, "missed target")


def test_unavoidable_surplus_from_charger_does_not_miss_target():
    route = Cycle([20] * 900).with_charging_stop(17_980, 1_800, 70)
    results = ed.truck.evaluate({"dp": DP()}, [route], truck=SMALL_BATTERY_TRUCK, initial_soc=0.1)
    assert results.status[0] == "ok"
    assert results.final_soc[0] > 0.5


def test_slowing_to_save_fuel_gets_no_gap():
    route = Cycle([25] * 600, np.where(np.arange(600) > 500, 0.02, 0))
    settings = {"initial_soc": 0.05, "target_soc": 0.05}
    assert ed.truck.evaluate({"dp": DP()}, [route], **settings).status[0] == "ok"
    assert_is_unfinished(ed.truck.evaluate({"off": ConstantController(-1)}, [route], **settings), "ran out of power")


@pytest.mark.parametrize("forward", [None, Forward(), Forward(rc_share=0.9, rc_s=200)], ids=["none", "default", "slow"])
def test_short_trip_has_no_negative_gap(forward):
    cycles = [ed.truck.cycle("udds").slice_time(0, duration_s) for duration_s in (30, 130, 200, 340)]
    controllers = {"thermostat": Thermostat(), "ecms": ECMS(), "dp": DP()}
    results = ed.truck.evaluate(controllers, cycles, initial_soc=0.5, target_soc=0.5, forward=forward)
    assert results.gap_to_dp_pct.min() > -0.1
    assert results.gap_to_dp_pct[results.fuel_g == 0].isna().all()


@pytest.mark.parametrize("initial_soc", [(0.2, 0.3), [0.2], np.array([0.2, 0.3])])
def test_several_initial_socs_raise_value_error(initial_soc):
    with pytest.raises(ValueError, match="initial_soc"):
        ed.truck.evaluate({"ecms": ECMS()}, [HWFET], initial_soc=initial_soc)
    with pytest.raises(ValueError, match="initial_soc"):
        ed.truck.trace(ECMS(), HWFET, initial_soc=initial_soc)


def test_fleet_figures_match_hand_calculation():
    route = Cycle([20] * 1_001).with_charging_stop(10_000, 360, 50)
    (result,) = ed.truck.evaluate(
        {"constant": ConstantController([0.1, -0.5])},
        [route],
        charger_efficiency=0.8,
        prices=EnergyRates(fuel_per_l=2, grid_per_kwh=0.3),
        emission_factors=EnergyRates(fuel_per_l=2.6, grid_per_kwh=0.4),
    ).itertuples()
    battery = Battery()
    socs = np.linspace(result.final_soc, 0.85, 200)
    expected_grid_kwh = (5 + trapezoid(battery.ocv_v(socs), socs) * battery.capacity_ah / 1e3) / 0.8
    fuel_l = result.fuel_g / 840
    assert result.charged_kwh == pytest.approx(5)
    assert result.grid_kwh == pytest.approx(expected_grid_kwh, rel=1e-3)
    assert result.grid_kwh_per_100km == pytest.approx(5 * result.grid_kwh)
    assert result.fuel_l_per_100km == pytest.approx(5 * fuel_l)
    assert result.cost == pytest.approx(2 * fuel_l + 0.3 * result.grid_kwh)
    assert result.co2_kg == pytest.approx(2.6 * fuel_l + 0.4 * result.grid_kwh)


def test_energy_from_engine_earns_no_grid_credit_and_missing_figures_are_nan():
    results = ed.truck.evaluate({"full_power": ConstantController(1)}, [Cycle([0] * 10)])
    assert results.grid_kwh[0] == 0
    assert results[["fuel_l_per_100km", "grid_kwh_per_100km", "cost", "co2_kg"]].isna().all(axis=None)


def test_invalid_fleet_argument_raises():
    with pytest.raises(ValueError, match="charger_efficiency"):
        ed.truck.evaluate({"ecms": ECMS()}, [HWFET], charger_efficiency=90)
    with pytest.raises(TypeError, match="prices must be an EnergyRates"):
        ed.truck.evaluate({"ecms": ECMS()}, [HWFET], prices=(1.6, 0.25))
    with pytest.raises(ValueError, match="fuel_per_l"):
        EnergyRates(fuel_per_l=np.nan, grid_per_kwh=0.2)
