"""Wrap a truck policy as a co-simulation FMU, and check it against the policy in FMPy.

This needs the onnx extra, pythonfmu and fmpy. The FMU's inputs are the policy's features and its reward.

The FMU embeds this file and calls Python, so its importer needs numpy and onnxruntime. Libraries that only building and
checking need are imported inside functions, so that the importer does not need them.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from pythonfmu import Fmi2Causality, Fmi2Slave, Real

OUTPUT_DIRECTORY = Path("runs")
MODEL_FILE_NAME = "policy.onnx"
TIME_TOLERANCE_S = 1e-6
MAX_TORQUE_ERROR_NM = 1


class TruckPolicy(Fmi2Slave):
    """Runs the ONNX model in the FMU's resources, and carries its recurrent state between decisions."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.session = onnxruntime.InferenceSession(Path(self.resources, MODEL_FILE_NAME))
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.feature_names = json.loads(metadata["features"])
        self.interval_s = float(metadata["interval_s"])
        self.next_decision_time_s = -np.inf
        state_inputs = self.session.get_inputs()[2:]  # the first two are the features and the reward
        self.recurrent_state = {node.name: np.zeros(node.shape, np.float32) for node in state_inputs}
        self._register_ports([*self.feature_names, "reward"], Fmi2Causality.input)
        self._register_ports(["engine_rpm", "engine_nm"], Fmi2Causality.output)

    def _register_ports(self, names, causality):
        for name in names:
            setattr(self, name, 0.0)
            self.register_variable(Real(name, causality=causality))

    def do_step(self, current_time, step_size):
        # The outputs are held for one control interval, whatever the importer's step size.
        if current_time >= self.next_decision_time_s - TIME_TOLERANCE_S:
            self.next_decision_time_s = current_time + self.interval_s
            features = np.float32([[getattr(self, name) for name in self.feature_names]])
            inputs = {"features": features, "reward": np.float32([[self.reward]])}
            actions, *next_state = self.session.run(None, inputs | self.recurrent_state)
            self.recurrent_state = dict(zip(self.recurrent_state, next_state, strict=True))
            self.engine_rpm, self.engine_nm = actions[0].tolist()
        return True


def build_fmu(policy):
    """Write the FMU, and return its path."""
    from pythonfmu import FmuBuilder

    import ecodrive as ed

    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, MODEL_FILE_NAME)
        ed.truck.export_onnx(policy, model_path)
        return FmuBuilder.build_FMU(__file__, OUTPUT_DIRECTORY, [model_path])


def record_input_signals(policy, cycle, initial_soc):
    """Drive ``cycle`` with ``policy``, and return its inputs in physical units as a structured array."""
    import gymnasium as gym

    import ecodrive as ed

    env_settings = {"cycles": [cycle], "slice_s": None, "demand_scale": (1, 1), "initial_soc": initial_soc}
    envs = gym.make_vec("ecodrive/Truck-v0", 1, **env_settings)
    episode = ed.collect(policy, envs, cycle.duration_s).seen_as(policy.spec)
    times_s = np.arange(len(episode), dtype=float)
    previous_rewards = np.append(0, episode.rewards[:-1])
    features = episode.observations * policy.spec.scales + policy.spec.centers
    return np.rec.fromarrays([times_s, previous_rewards, *features.T], names=["time", "reward", *policy.spec.features])


def main():
    import fmpy

    import ecodrive as ed

    policy = ed.pretrained("truck")
    fmu_path = build_fmu(policy)

    cycle = ed.truck.cycle("hwfet")
    initial_soc = 0.22
    input_signals = record_input_signals(policy, cycle, initial_soc)
    fmu_outputs = fmpy.simulate_fmu(fmu_path, stop_time=cycle.duration_s, output_interval=1, input=input_signals)
    expected_torques_nm = ed.truck.trace(policy, cycle, initial_soc=initial_soc).engine_nm
    max_error_nm = np.abs(fmu_outputs["engine_nm"] - expected_torques_nm).max()
    print(f"{fmu_path} differs from the policy by at most {max_error_nm:.3f} Nm")
    assert max_error_nm < MAX_TORQUE_ERROR_NM


if __name__ == "__main__":
    main()
