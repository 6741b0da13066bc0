"""Analysis, calibration, offline datasets and route reconstruction, mostly on synthetic logs of a known bus."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.bus import Bus, Corridor, Signal

METRES_PER_DEGREE = 111_195
TRUE_CORRIDOR = Corridor(
    2_400, [400, 900, 1_500, 2_000], [Signal(1_200, 70, 25)], traffic_per_h=0, grades=[(500, 0.03), (800, 0)]
)
TRUE_BUS = Bus(mass_kg=17_000, auxiliary_kw=11, auxiliary_spread_kw=0)


@pytest.fixture(scope="module")
def logs():
    return ed.bus.synthetic_logs(12, corridor=TRUE_CORRIDOR, bus=TRUE_BUS)


@pytest.fixture(scope="module")
def analysis(logs):
    return ed.bus.analyse(logs, bus=TRUE_BUS)


def test_analysis_locates_stops_and_intersections(analysis):
    positions_m = (analysis.places.longitude * METRES_PER_DEGREE).groupby(analysis.places.kind).agg(sorted)
    assert positions_m["stop"] == pytest.approx(TRUE_CORRIDOR.stops_m, abs=4)
    assert positions_m["intersection"] == pytest.approx([1_199], abs=4)


def test_analysis_recovers_auxiliary_power_and_acceleration(logs, analysis):
    assert analysis.auxiliary_kw == pytest.approx(11, abs=0.5)
    is_accelerating = (logs.speed_mps > 3) & (logs.acceleration_mps2 > 0.3)
    errors_mps2 = analysis.rows.force_balance_mps2 - logs.acceleration_mps2
    assert errors_mps2[is_accelerating].abs().median() < 0.1


def test_segment_consumption_matches_integral(logs, analysis):
    segment = analysis.segments.iloc[0]
    rows = logs[(logs.log == segment.log) & logs.time_s.between(segment.start_s, segment.start_s + segment.time_s)]
    assert segment.kwh_per_km == pytest.approx(np.trapezoid(rows.power_kw) / 3.6 / np.trapezoid(rows.speed_mps))


def test_costliest_segment_is_the_climb(analysis):
    assert analysis.costliest(1).distance_m[0] == pytest.approx(900 - 400, abs=5)


@pytest.mark.parametrize("plot_name", ["plot_standing_power", "plot_power_distribution", "plot_segment_profile"])
def test_analysis_plot_has_data(analysis, plot_name):
    assert getattr(ed.bus, plot_name)(analysis).axes[0].has_data()


def test_given_coordinates_replace_detected_locations(logs):
    analysis = ed.bus.analyse(logs, stops=[(0, 400 / METRES_PER_DEGREE)], intersections=[(0, 650 / METRES_PER_DEGREE)])
    assert analysis.segments.distance_m.to_numpy() == pytest.approx([250] * 12, abs=12)


def test_calibration_recovers_known_bus():
    heated_bus = replace(TRUE_BUS, heating_kw_per_k=0.8)
    warm_logs = ed.bus.synthetic_logs(3, 1, replace(TRUE_CORRIDOR, temperature_c=18), heated_bus)
    cold_logs = ed.bus.synthetic_logs(3, 2, replace(TRUE_CORRIDOR, temperature_c=0), heated_bus)
    bus = ed.bus.calibrate(pd.concat([warm_logs, cold_logs.assign(log="cold " + cold_logs.log)], ignore_index=True))
    assert bus.held_out_error_pct < 2
    assert bus.heating_kw_per_k == pytest.approx(0.8, abs=0.1)
    assert bus.mass_kg / bus.drive_efficiency == pytest.approx(17_000 / 0.9, rel=0.08)
    assert ed.bus.evaluate({"a": ed.bus.Krauss()}, 1, bus=bus).finished[0]


@pytest.mark.filterwarnings("ignore:Calibration ended")
def test_calibration_recovers_comfort_limits():
    true_bus = replace(TRUE_BUS, max_acceleration_mps2=0.7, service_braking_mps2=0.9)
    logs = ed.bus.synthetic_logs(3, corridor=TRUE_CORRIDOR, bus=true_bus)
    assert logs.acceleration_mps2.between(-0.9 - 1e-6, 0.7 + 1e-6).all()
    bus = ed.bus.calibrate(logs)
    assert (bus.max_acceleration_mps2, bus.service_braking_mps2) == pytest.approx((0.7, 0.9), abs=0.03)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"drag_coefficient": 4}, "drag_coefficient at its upper bound of 1"),
        ({"auxiliary_kw": 60}, "auxiliary_kw at its upper bound of 40"),
        ({"max_power_kw": 25}, "max_power_kw at its lower bound of 50"),
    ],
)
def test_calibration_reports_parameter_at_its_bound(changes, message):
    logs = ed.bus.synthetic_logs(3, corridor=TRUE_CORRIDOR, bus=replace(TRUE_BUS, **changes))
    with pytest.warns(UserWarning, match=message):
        ed.bus.calibrate(logs)


def test_calibration_within_bounds_does_not_warn(logs, recwarn):
    ed.bus.calibrate(logs)
    assert not recwarn.list


def test_episodes_reproduce_logged_motion(logs):
    episodes = ed.bus.episodes(logs, TRUE_BUS)
    spec = episodes.spec
    features = pd.DataFrame(episodes.observations * spec.scales + spec.centers, columns=spec.features)
    next_features = pd.DataFrame(episodes.next_observations * spec.scales + spec.centers, columns=spec.features)
    speed_changes_mps = (next_features.speed_mps - features.speed_mps).to_numpy()
    assert speed_changes_mps == pytest.approx(3 * episodes.actions[:, 0], abs=1e-4)
    assert next_features[episodes.last][["speed_mps", "halt_distance_m"]].to_numpy() == pytest.approx(0, abs=1e-4)
    assert abs(episodes.returns.mean()) < 1e-3


def test_cloned_driver_arrives_in_closed_loop_and_in_env(logs):
    episodes = ed.bus.episodes(logs, TRUE_BUS)
    cloned = ed.QDT(episodes.spec, ed.FFN(), relabel=False)
    untrained = ed.QDT(episodes.spec, ed.FFN(), relabel=False)
    cloned.fit(episodes, 2_500, progress=False)
    results = ed.bus.evaluate_on_logs({"cloned": cloned.policy, "untrained": untrained.policy}, logs, TRUE_BUS)
    summary = ed.bus.summarise_on_logs(results)
    assert summary.arrived_pct["driver"] == 100
    assert summary.arrived_pct["cloned"] > 80
    assert summary.arrived_pct["untrained"] < 10
    assert abs(summary.energy_change_pct["cloned"]) < 25
    assert ed.bus.evaluate({"cloned": cloned.policy}, 5, corridor=TRUE_CORRIDOR).finished.all()


def test_closed_loop_limits_the_policy_but_not_the_logged_driver(logs):
    gentle_bus = replace(TRUE_BUS, max_acceleration_mps2=0.4, service_braking_mps2=0.4)
    gentle, usual = (
        ed.bus.evaluate_on_logs({"eager": ConstantController(3.0)}, logs, bus).set_index("controller")
        for bus in (gentle_bus, TRUE_BUS)
    )
    assert gentle.rms_acceleration_mps2["eager"].max() == pytest.approx(0.4)
    pd.testing.assert_frame_equal(gentle.loc["driver"], usual.loc["driver"])


class SingleRowController:
    """Returns one row of actions, whatever the number of envs."""

    def start(self, envs):
        return lambda *_: np.ones((1, 1))


@pytest.mark.parametrize(
    ("controller", "message"), [(SingleRowController(), "shape"), (ConstantController(np.nan), "finite")]
)
def test_invalid_closed_loop_actions_raise_value_error(logs, controller, message):
    with pytest.raises(ValueError, match=message):
        ed.bus.evaluate_on_logs({"a": controller}, logs, TRUE_BUS)


def test_corridor_is_reconstructed_from_synthetic_logs(logs):
    corridor = ed.bus.corridor_from_logs(logs)
    # It starts at the true corridor's first stop, at 400 m.
    assert corridor.stops_m == pytest.approx([500, 1_100, 1_600], abs=6)
    assert [signal.position_m for signal in corridor.signals] == pytest.approx([800], abs=6)
    assert corridor.grade_at(np.array([250, 700])).tolist() == [0.03, 0]


def test_reconstruction_finds_a_turn_and_no_limit_at_stops():
    turn_corridor = replace(TRUE_CORRIDOR, speed_limits=[(1_725, 4), (1_775, 14)])
    corridor = ed.bus.corridor_from_logs(ed.bus.synthetic_logs(9, corridor=turn_corridor))
    assert corridor.limit_at(1_750 - 400) == pytest.approx(4, abs=0.7)
    assert corridor.limit_at(np.array([5, 495, 505, 795, 1_095, 1_105])).min() > 10


def test_reconstruction_keeps_the_mean_standing_time():
    # The signal is so near the stop that its waits cannot become a signal of the reconstruction.
    true_corridor = Corridor(1_300, [100, 600, 1_200], [Signal(620, 90, 20)], traffic_per_h=0, dwell_spread=0.6)
    logs = ed.bus.synthetic_logs(9, corridor=true_corridor)
    corridor = ed.bus.corridor_from_logs(logs)
    expected_s = ((logs.speed_mps <= 0.1) & logs.distance_m.between(200, 1_100)).sum() / 9
    assert not corridor.signals
    assert corridor.dwell_s[0] * np.exp(corridor.dwell_spread**2 / 2) == pytest.approx(expected_s, rel=0.01)


def test_fitted_driver_reproduces_logged_trips(logs, monkeypatch):
    monkeypatch.setattr("ecodrive.bus.baselines.frontier.MAX_RUN_COUNT", 60)
    corridor = ed.bus.corridor_from_logs(logs)
    driver = ed.bus.fit_driver(logs, corridor, TRUE_BUS)
    results = ed.bus.evaluate({"fitted": driver}, 60, corridor=corridor, bus=TRUE_BUS)
    # A trip runs from the departure at the first stop to the arrival at the last.
    rows = logs[logs.distance_m.between(400.5, 1_999.5)]
    assert results.time_s.mean() == pytest.approx(len(rows) / 12, rel=0.03)
    assert results.energy_kwh.mean() == pytest.approx(rows.power_kw.sum() / 3600 / 12, rel=0.04)


def test_fit_driver_needs_the_ends_of_the_corridor(logs):
    with pytest.raises(ValueError, match="ends"):
        ed.bus.fit_driver(logs, TRUE_CORRIDOR, TRUE_BUS)


def test_zurich_route_83_is_reconstructed(data_directory):
    logs = ed.bus.read_logs(data_directory / "ztbus")
    corridor = ed.bus.corridor_from_logs(logs, 83, "Zürich, Hardplatz", "Zürich, Milchbuck")
    assert corridor.stop_names[-2:] == ("Zürich, Bucheggplatz", "Zürich, Milchbuck")
    assert 3_000 < corridor.length_m < 3_800
    # Milchbuck lies about 70 m above the Limmat valley.
    assert corridor.grade_at(np.arange(corridor.length_m)).sum() == pytest.approx(65, abs=20)
