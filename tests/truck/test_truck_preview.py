"""The preview, MPC, and the default reward's agreement with fuel."""

import copy

import numpy as np
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.truck import DP, ECMS, MPC, Battery, Cycle, Thermostat, Truck, TruckVectorEnv
from ecodrive.truck.features import make_built_in_features
from ecodrive.truck.state import PREVIEW_FIELDS, STATE_FIELDS, STEP_OUTPUT_FIELDS

ENGINE_OFF = ConstantController([-1.0, -1.0])
ROUTE = ed.truck.synthetic_route(2_003, 1_800, events=False)
CRUISE = Cycle(np.full(1_501, 24.0))
EVENT_ROUTE = ROUTE.with_engine_off_zone(0.5 * ROUTE.distance_m, 0.65 * ROUTE.distance_m).with_charging_stop(
    0.8 * ROUTE.distance_m, 120, 150
)


def make_trip_envs(cycle, **settings):
    envs = TruckVectorEnv(cycles=[cycle], slice_s=None, demand_scale=(1, 1), **settings)
    envs.reset(seed=0)
    return envs


def run_episode(controller, cycle, **settings):
    """Return the return in grams of fuel, the fuel, and the final stored energy in kWh."""
    envs = make_trip_envs(cycle, **settings)
    compute_actions = controller.start(envs)
    episode_return = 0.0
    terminated = np.zeros(1, bool)
    while not terminated[0]:
        _, rewards, terminated, _, _ = envs.step(compute_actions(np.zeros((1, 1)), None, terminated))
        episode_return += rewards[0]
    quantities = envs.quantities
    return episode_return * quantities.best_fuel_g[0], quantities.episode_fuel_g[0], quantities.stored_kwh[0]


def get_forecast_demands_w(cycle, **settings):
    return make_trip_envs(cycle, **settings).simulator.preview.forecast["demand_w"]


@pytest.mark.parametrize("preview", [None, "map", "exact"])
def test_only_preview_features_depend_on_the_future(preview):
    # Two trips of equal length that differ in speed and grade after 300 s.
    hilly = Cycle(np.full(901, 20.0), np.where(np.arange(901) > 300, 0.02, 0))
    speeds_mps = 20 + np.where(np.arange(901) > 300, 5 * np.sin(2 * np.pi * np.arange(901) / 300), 0)
    level = Cycle(speeds_mps, indexed_by="distance")
    names = [name for name in make_built_in_features(Truck()) if preview or name not in PREVIEW_FIELDS]
    names += [ed.Feature(name) for name in (*STATE_FIELDS, *STEP_OUTPUT_FIELDS) if name not in names]
    envs = TruckVectorEnv(
        2,
        cycles=[hilly, level],
        in_order=True,
        slice_s=None,
        demand_scale=(1, 1),
        initial_soc=0.2,
        preview=preview,
        features=names,
    )
    envs.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (295, 1, 2)).repeat(2, axis=1)
    observations = np.array([envs.step(step_actions)[0] for step_actions in actions])

    is_different = ~np.isclose(observations[:, 0], observations[:, 1], rtol=1e-5, atol=1e-6).all(0)
    different_names = set(np.array(envs.agent_spec.features)[is_different])
    assert different_names <= set(PREVIEW_FIELDS)
    assert ("preview_price_g_per_kwh" in different_names) == (preview is not None)


def test_default_features_gain_the_preview_features():
    assert make_trip_envs(CRUISE).agent_spec.features == ed.truck.DEFAULT_FEATURES
    expected = ed.truck.DEFAULT_FEATURES + ed.truck.PREVIEW_FEATURES
    assert make_trip_envs(CRUISE, preview="map").agent_spec.features == expected


def test_map_preview_and_mpc_cannot_see_speed_changes_within_a_segment():
    speeds_mps = np.full(1_501, 25.0)
    speeds_mps[1_002:1_018] += 0.1 * np.sin(2 * np.pi * np.arange(16) / 8)
    cycles = (Cycle(np.full(1_501, 25.0)), Cycle(speeds_mps))
    smooth, rippled = (ed.truck.trace(MPC(), cycle, initial_soc=0.2, preview="map")[:1_000] for cycle in cycles)
    columns = ["generator_kw", *PREVIEW_FIELDS]
    np.testing.assert_allclose(smooth[columns], rippled[columns], rtol=1e-4, atol=1e-4)
    assert not np.allclose(*(get_forecast_demands_w(cycle, preview="exact") for cycle in cycles))


def test_forecast_seed_determines_the_map_errors():
    first, repeated, other = (get_forecast_demands_w(ROUTE, preview="map", forecast_seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, repeated)
    assert first.sum() != other.sum()
    assert first.sum() == pytest.approx(get_forecast_demands_w(ROUTE, preview="exact").sum(), rel=0.15)


def test_map_preview_gives_distances_to_zone_and_charger():
    route = CRUISE.with_engine_off_zone(10e3, 12e3).with_charging_stop(20e3, 60, 100)
    trace = ed.truck.trace(ENGINE_OFF, route, preview="map")
    before = trace[trace.distance_m < 9e3]
    np.testing.assert_allclose(before.preview_zone_m, 10e3 - before.distance_m, atol=75)
    np.testing.assert_allclose(before.preview_charger_m, 20e3 - before.distance_m, atol=75)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ed.truck.evaluate({"mpc": MPC()}, [CRUISE]), "MPC needs a preview"),
        (lambda: ed.truck.trace(ed.pretrained("truck-preview"), CRUISE), "needs a preview"),
        (lambda: make_trip_envs(CRUISE, features=["preview_margin"]), "preview_margin needs a preview"),
        (lambda: make_trip_envs(CRUISE, preview=True), "preview must be None, 'map' or 'exact', got True"),
        (lambda: make_trip_envs(CRUISE, features=[ed.Feature("cost_to_go_g")]), "internal"),
    ],
)
def test_missing_or_invalid_preview_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_exact_preview_is_labelled_in_results_traces_and_plots():
    short_cycle = CRUISE.slice_time(0, 30)
    assert ed.truck.evaluate({"mpc": MPC()}, [short_cycle], preview="exact").preview.tolist() == ["exact"]
    trace = ed.truck.trace(MPC(), short_cycle, preview="exact")
    assert (trace.preview == "exact").all()
    assert ed.truck.plot_soc({"mpc": trace}).axes[0].get_legend_handles_labels()[1] == ["mpc (exact preview)"]
    assert "exact preview" in ed.truck.plot_engine(trace).axes[0].get_title()


@pytest.mark.parametrize(("preview", "max_gap_pct"), [("exact", 0.3), ("map", 1.0)])
def test_mpc_is_near_dp_with_and_without_events(preview, max_gap_pct):
    results = ed.truck.evaluate({"mpc": MPC()}, [ROUTE, EVENT_ROUTE], initial_soc=0.2, preview=preview)
    assert results.gap_to_dp_pct.between(-0.1, max_gap_pct).all()
    np.testing.assert_allclose(results.final_soc, 0.165, atol=0.01)


@pytest.mark.parametrize("preview", ["map", "exact"])
def test_pretrained_policy_is_near_dp_with_a_zone_and_a_charger(preview):
    results = ed.truck.evaluate(
        {"policy": ed.pretrained("truck-preview")}, [EVENT_ROUTE], initial_soc=0.2, preview=preview
    )
    assert results.status[0] == "ok"
    assert results.gap_to_dp_pct[0] < 2


def test_decision_transformer_learns_nothing_of_the_future_from_its_rewards():
    policy = ed.SAC(make_trip_envs(CRUISE), ed.DT(context=4), seed=0).policy
    cycles = [
        Cycle(np.full(201, 20.0), np.where(np.arange(201) > 100, grade, 0), indexed_by="distance")
        for grade in (0, 0.03)
    ]
    level, hilly = (ed.truck.trace(policy, cycle, initial_soc=0.17)[:100] for cycle in cycles)
    assert level.engine_nm.std() > 0
    np.testing.assert_array_equal(level.engine_nm, hilly.engine_nm)


def test_mpc_charges_a_small_battery_for_a_zone():
    truck = Truck(mass_kg=18_000, battery=Battery(max_discharge_c=3, max_charge_c=2).scaled(60))
    route = CRUISE.with_engine_off_zone(15e3, 33e3)
    results = ed.truck.evaluate({"mpc": MPC()}, [route], truck=truck, initial_soc=0.2, target_soc=0.2, preview="map")
    assert results.status.tolist() == ["ok"]


@pytest.mark.parametrize("preview", ["map", "exact"])
def test_mpc_follows_the_stated_length(preview):
    settings = {"initial_soc": 0.3, "preview": preview}
    assert ed.truck.trace(MPC(), CRUISE, stated_length=0.6, **settings).soc.iloc[-1] == pytest.approx(0.165, abs=0.015)
    assert ed.truck.trace(MPC(), CRUISE, stated_length=2.0, **settings).soc.iloc[-1] > 0.2


@pytest.mark.parametrize("speeds_mps", [[0, 0], [0, 0, 0.01, 0], [30, 30], [0, 1, 0, 0, 0, 1, 0]])
@pytest.mark.parametrize("stated_length", [0.5, 1, 2])
def test_map_preview_is_finite_on_degenerate_trips(speeds_mps, stated_length):
    trace = ed.truck.trace(MPC(), Cycle(speeds_mps), preview="map", stated_length=stated_length)
    assert np.isfinite(trace[list(PREVIEW_FIELDS)].to_numpy()).all()


def test_copy_of_previewing_env_continues_identically():
    envs = TruckVectorEnv(3, cycles=[EVENT_ROUTE], preview="map", slice_s=5, stated_length=(0.9, 1.1), laps=(1, 2))
    envs.reset(seed=0)
    copied_envs = copy.deepcopy(envs)
    for actions in np.random.default_rng(0).uniform(-1, 1, (12, 3, 2)):
        np.testing.assert_equal(copied_envs.step(actions)[:2], envs.step(actions)[:2])


@pytest.mark.parametrize("cycle", [ROUTE, EVENT_ROUTE])
def test_return_is_fuel_and_final_energy_and_dp_has_the_best(cycle):
    controllers = [DP(), MPC(), ECMS(), Thermostat(), DP(final_soc=0.15), DP(final_soc=0.18)]
    episodes = [run_episode(controller, cycle, initial_soc=0.2, preview="map") for controller in controllers]
    returns_g, fuels_g, final_energies_kwh = np.array(episodes).T
    assert returns_g.argmax() == 0

    # The default engine's minimum specific fuel consumption is 207.29 g/kWh.
    deficits_kwh = make_trip_envs(cycle).quantities.target_j[0] / 3.6e6 - final_energies_kwh
    terminal_costs_g = 207.2888 * np.maximum(1.4 * deficits_kwh, 0.75 * deficits_kwh)
    initial_costs_g = returns_g + fuels_g + terminal_costs_g
    np.testing.assert_allclose(initial_costs_g, initial_costs_g[0], atol=0.01)
    assert initial_costs_g[0] == pytest.approx(fuels_g[0], rel=0.02)


def test_stranding_has_a_lower_return_than_finishing():
    route = CRUISE.with_engine_off_zone(20e3, 35e3)
    assert ed.truck.trace(ENGINE_OFF, route, initial_soc=0.2).stranded.any()
    stranded_return_g, *_ = run_episode(ENGINE_OFF, route, initial_soc=0.2)
    assert stranded_return_g < run_episode(Thermostat(), route, initial_soc=0.2)[0]


def test_synthetic_routes_vary_in_grade_and_events():
    routes = [ed.truck.synthetic_route(seed, 600) for seed in range(24)]
    assert {route.indexed_by for route in routes} == {"distance"}
    for field_name in ("grade", "engine_off_zone", "charger_kw"):
        assert {bool(getattr(route, field_name).any()) for route in routes} == {False, True}
