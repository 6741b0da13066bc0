"""Time resuming a run of 2 M steps beside loading its buffer alone, and check that it continues bit for bit."""

import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import safetensors.numpy
from common import measure_best_time, print_table

import ecodrive as ed

STEPS = 2_000_000
FURTHER_STEPS = 20_000
# Resuming does not depend on the number of updates, so few are made.
OPTIONS = {"updates_per_step": 1 / 2_000, "checkpoint_every": 10**9, "progress": False}


def train_until(vehicle, steps, checkpoint):
    envs = gym.make_vec(f"ecodrive/{vehicle}-v0", 64)
    agent = ed.SAC(envs, seed=0)
    ed.train(agent, envs, steps, checkpoint=checkpoint, **OPTIONS)
    return agent


def measure_resume(vehicle):
    with tempfile.TemporaryDirectory() as directory:
        train_until(vehicle, STEPS, directory)
        (array_path,) = Path(directory).glob("*.safetensors")
        result = {
            "load_buffer_s": measure_best_time(lambda: safetensors.numpy.load(array_path.read_bytes())),
            "resume_s": measure_best_time(lambda: train_until(vehicle, STEPS, directory)),
        }
        resumed = train_until(vehicle, STEPS + FURTHER_STEPS, directory).state_dict()["networks"]
    uninterrupted = train_until(vehicle, STEPS + FURTHER_STEPS, None).state_dict()["networks"]
    result["bit_for_bit"] = all(
        np.array_equal(array, resumed[network][name])
        for network, arrays in uninterrupted.items()
        for name, array in arrays.items()
    )
    return result


def main():
    print_table("Resuming after 2 M steps", {vehicle: measure_resume(vehicle) for vehicle in ("Truck", "Bus")})


if __name__ == "__main__":
    main()
