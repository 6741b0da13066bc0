"""Evaluations, exports and plots use the truck that a policy was trained on."""

import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.truck import ECMS, Truck, TruckVectorEnv

STORED_DIRECTORY = Path(__file__).parents[1] / "stored" / "1"
DEFAULT_TRUCK = Truck()
SMALL_TRUCK = replace(DEFAULT_TRUCK, mass_kg=12_000, engine=DEFAULT_TRUCK.engine.scaled(90))
CYCLE = ed.truck.Cycle(np.linspace(10, 20, 60))


def make_policy(truck, **env_settings):
    envs = TruckVectorEnv(truck=truck, cycles=[CYCLE], **env_settings)
    return ed.SAC(envs, ed.FFN(hidden=(8,)), ed.FFN(hidden=(8,)), seed=0).policy


def get_full_load_torques_nm(figure):
    return figure.axes[0].lines[0].get_ydata()


@pytest.fixture(scope="module")
def small_truck_policy(tmp_path_factory):
    directory = tmp_path_factory.mktemp("policy")
    make_policy(SMALL_TRUCK).save(directory)
    return ed.Policy.load(directory)


def test_evaluate_uses_recorded_truck_for_all_controllers(small_truck_policy):
    controllers = {"ecms": ECMS(), "policy": small_truck_policy}
    expected = ed.truck.evaluate(controllers, [CYCLE], truck=SMALL_TRUCK)
    pd.testing.assert_frame_equal(ed.truck.evaluate(controllers, [CYCLE]), expected, check_exact=True)


def test_trace_and_plot_use_recorded_truck(small_truck_policy):
    trace = ed.truck.trace(small_truck_policy, CYCLE)
    pd.testing.assert_frame_equal(trace, ed.truck.trace(small_truck_policy, CYCLE, truck=SMALL_TRUCK))
    figure = ed.truck.plot_operating_points({"policy": trace[trace.time_s > 10]})
    np.testing.assert_array_equal(get_full_load_torques_nm(figure), SMALL_TRUCK.engine.max_torque_nm)


def test_explicit_truck_overrides_recorded_truck(small_truck_policy):
    trace = ed.truck.trace(small_truck_policy, CYCLE, truck=DEFAULT_TRUCK)
    assert trace.load_kw.equals(ed.truck.trace(ECMS(), CYCLE).load_kw)


def test_export_converts_actions_with_recorded_truck(small_truck_policy, tmp_path):
    action = [0.31, 0.8]
    policy = Mock(spec=["spec", "export_onnx"])
    policy.spec = small_truck_policy.spec
    ed.truck.export_onnx(policy, tmp_path / "policy.onnx")
    _, to_physical = policy.export_onnx.call_args.args
    set_points = to_physical(torch.tensor([action, [-1, 1]])).numpy()
    expected = ed.truck.trace(ConstantController(action), CYCLE, truck=SMALL_TRUCK).iloc[1]
    np.testing.assert_allclose(set_points, [[expected.engine_rpm, expected.engine_nm], [0, 0]], rtol=1e-5)


def test_policies_of_different_trucks_require_truck_argument(small_truck_policy):
    for other_policy in (make_policy(DEFAULT_TRUCK), ed.Policy.load(STORED_DIRECTORY / "truck_policy")):
        with pytest.raises(ValueError, match="truck="):
            ed.truck.evaluate({"small": small_truck_policy, "default": other_policy}, [CYCLE])


def test_plot_requires_truck_argument_only_for_different_engines():
    trucks = {"default": DEFAULT_TRUCK, "light": replace(DEFAULT_TRUCK, mass_kg=20_000), "small": SMALL_TRUCK}
    traces = {name: ed.truck.trace(ECMS(), CYCLE, truck=truck) for name, truck in trucks.items()}
    with pytest.raises(ValueError, match="truck="):
        ed.truck.plot_operating_points(traces)
    del traces["small"]
    figure = ed.truck.plot_operating_points(traces)
    np.testing.assert_array_equal(get_full_load_torques_nm(figure), DEFAULT_TRUCK.engine.max_torque_nm)


@pytest.mark.parametrize(("name", "truck"), [("truck_policy", None), ("small_truck_policy", SMALL_TRUCK)])
def test_version_1_policy_reproduces_stored_trace(name, truck):
    expected = json.loads((STORED_DIRECTORY / "expected.json").read_text())[name]
    trace = ed.truck.trace(ed.Policy.load(STORED_DIRECTORY / name), ed.truck.cycle("us06"), truck=truck)
    assert trace.engine_nm[:400:20].tolist() == pytest.approx(expected, rel=1e-4)


def test_version_1_policy_of_another_engine_requires_truck_argument(tmp_path):
    policy = ed.Policy.load(STORED_DIRECTORY / "small_truck_policy")
    with pytest.raises(ValueError, match="truck="):
        ed.truck.trace(policy, CYCLE)
    with pytest.raises(ValueError, match="truck="):
        ed.truck.evaluate({"policy": policy}, [CYCLE])
    with pytest.raises(ValueError, match="truck="):
        ed.truck.export_onnx(policy, tmp_path / "policy.onnx")


@pytest.mark.parametrize(("center", "scale"), [(100, 100), (123.4567, 80)])
def test_rescaled_feature_is_not_mistaken_for_another_engine(center, scale):
    envs = TruckVectorEnv(cycles=[CYCLE], features=[ed.Feature("demand_kw", center=center, scale=scale)])
    spec_without_vehicle = replace(ed.Spec.of(envs), vehicle=None)
    policy = ed.SAC(spec_without_vehicle, ed.FFN(hidden=(8,)), ed.FFN(hidden=(8,))).policy
    pd.testing.assert_frame_equal(ed.truck.trace(policy, CYCLE), ed.truck.trace(policy, CYCLE, truck=DEFAULT_TRUCK))
