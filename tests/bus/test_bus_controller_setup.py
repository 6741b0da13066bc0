"""Which observation columns and which vehicle a controller gets in each evaluation function."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ecodrive as ed
from ecodrive.bus import Bus, BusVectorEnv, Corridor
from ecodrive.bus.reporting import findings

STORED_DIRECTORY = Path(__file__).parents[1] / "stored" / "1"
CORRIDOR = Corridor(100, traffic_per_h=0)
HEAVY_BUS = Bus(mass_kg=25_000, max_power_kw=120, held_out_error_pct=1.5)


class ProbeController:
    """Accelerates, and records the env's first observation and its mass."""

    def start(self, envs):
        self.observation = None
        self.empty_mass_kg = envs.quantities.mass_kg[0] - 70 * envs.quantities.passengers[0]

        def compute_actions(observations, rewards, first):
            if self.observation is None:
                self.observation = observations[0].copy()
            return np.ones((len(observations), 1))

        return compute_actions


def make_probe_with_spec(spec):
    controller = ProbeController()
    controller.spec = spec
    return controller


@pytest.fixture(params=["evaluate", "trace", "record_gif", "report"])
def run_controller(request, tmp_path, monkeypatch):
    """Return a function that passes a controller and keywords to one of the evaluation functions."""
    monkeypatch.setattr(findings, "tune_baseline", lambda *_: ed.bus.Krauss())
    path = tmp_path / "output"
    functions = {
        "evaluate": lambda controller, **settings: ed.bus.evaluate({"a": controller}, 1, **settings),
        "trace": ed.bus.trace,
        "record_gif": lambda controller, **settings: ed.bus.record_gif(controller, path, **settings),
        "report": lambda controller, **settings: ed.bus.report(
            path, controller, trips_per_year=1, price_per_kwh=1, runs=2, **settings
        ),
    }
    return functions[request.param]


def test_custom_controller_observes_default_features(run_controller):
    corridor = Corridor(100, traffic_per_h=0, passengers=(10, 10))
    controller = ProbeController()
    run_controller(controller, corridor=corridor)
    expected_observations, _ = BusVectorEnv(corridor=corridor).reset(seed=0)
    assert np.array_equal(controller.observation, expected_observations[0])


def test_custom_controller_observes_exactly_requested_features(run_controller):
    controller = ProbeController()
    run_controller(controller, corridor=CORRIDOR, features=[ed.Feature("remaining_m", scale=50), "speed_mps"])
    assert controller.observation == pytest.approx([100 / 50, (0 - 8) / 5])


def test_recorded_bus_is_the_default(run_controller):
    controller = make_probe_with_spec(ed.Spec.of(BusVectorEnv(bus=HEAVY_BUS)))
    run_controller(controller, corridor=CORRIDOR)
    assert controller.empty_mass_kg == 25_000
    run_controller(controller, corridor=CORRIDOR, bus=Bus())
    assert controller.empty_mass_kg == 14_000


def test_saved_policy_records_its_bus(tmp_path):
    ed.SAC(BusVectorEnv(bus=HEAVY_BUS)).policy.save(tmp_path)
    controllers = {"sac": ed.Policy.load(tmp_path), "krauss": ed.bus.Krauss()}
    expected = ed.bus.evaluate(controllers, 1, corridor=CORRIDOR, bus=HEAVY_BUS)
    pd.testing.assert_frame_equal(ed.bus.evaluate(controllers, 1, corridor=CORRIDOR), expected)


def test_offline_dataset_records_its_bus():
    logs = ed.bus.synthetic_logs(1, corridor=Corridor(300, [100, 200]))
    controller = make_probe_with_spec(ed.bus.episodes(logs, HEAVY_BUS).spec)
    ed.bus.trace(controller, corridor=CORRIDOR)
    assert controller.empty_mass_kg == 25_000


def test_policies_of_different_buses_raise_value_error():
    controllers = {
        "heavy": make_probe_with_spec(ed.Spec.of(BusVectorEnv(bus=HEAVY_BUS))),
        "default": make_probe_with_spec(ed.Spec.of(BusVectorEnv())),
    }
    with pytest.raises(ValueError, match="bus="):
        ed.bus.evaluate(controllers, 1, corridor=CORRIDOR)


def test_version_1_policy_drives_as_recorded():
    expected_speeds_mps = json.loads((STORED_DIRECTORY / "expected.json").read_text())["bus_policy"]
    version_1_bus = Bus(max_acceleration_mps2=3, service_braking_mps2=3)
    speeds_mps = ed.bus.trace(ed.Policy.load(STORED_DIRECTORY / "bus_policy"), bus=version_1_bus).speed_mps[:400:20]
    # The network's float32 rounding may differ between processors.
    assert speeds_mps.tolist() == pytest.approx(expected_speeds_mps, abs=1e-4)
