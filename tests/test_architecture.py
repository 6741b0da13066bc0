import inspect
import subprocess
import sys

import pytest

import ecodrive as ed


def test_both_vehicles_offer_the_same_calls():
    shared_names = {"evaluate", "trace", "export_onnx", "DP", "PricedReward", "PaperReward"}
    assert shared_names | {"DEFAULT_FEATURES", "PAPER_FEATURES"} <= set(ed.truck.__all__) & set(ed.bus.__all__)
    for truck_call, bus_call in ((ed.truck.evaluate, ed.bus.evaluate), (ed.truck.TruckVectorEnv, ed.bus.BusVectorEnv)):
        truck_parameters = list(inspect.signature(truck_call).parameters)
        bus_parameters = list(inspect.signature(bus_call).parameters)
        assert truck_parameters[0] == bus_parameters[0]
        assert {"features", "reward", "truck"} <= set(truck_parameters)
        assert {"features", "reward", "bus"} <= set(bus_parameters)


@pytest.mark.parametrize(
    ("module_name", "extra", "call"),
    [
        ("libsumo", "sumo", lambda: ed.bus.evaluate({"krauss": ed.bus.Krauss()}, 1, backend="sumo")),
        ("onnx", "onnx", lambda: ed.bus.export_onnx(ed.pretrained("bus"), "unwritten.onnx")),
        ("minari", "minari", lambda: ed.to_minari(None, "unwritten-v0")),
    ],
)
def test_a_missing_extra_is_named_in_the_error(monkeypatch, module_name, extra, call):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(ImportError, match=rf"ecodrive\[{extra}\]"):
        call()


def test_envs_start_without_heavy_imports_and_baselines_run_without_torch():
    script = """
import sys
import gymnasium as gym
import ecodrive as ed
for vehicle in ("Truck", "Bus"):
    gym.make(f"ecodrive/{vehicle}-v0").reset()
print(sorted({"matplotlib", "pandas", "torch"} & set(sys.modules)))
ed.bus.evaluate({"krauss": ed.bus.Krauss()}, 1)
ed.truck.evaluate({"ecms": ed.truck.ECMS()}, [ed.truck.cycle("us06")])
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["[]", "False"]
