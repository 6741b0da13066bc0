"""Measure whether the optimized SAC update learns as well as the eager one.

Each arm trains three seeds per vehicle with otherwise default settings, and is evaluated on the tuning cases.

Arms:
  plain     eager, with actor and critic synchronized after every update
  bfloat16  compiled, with the large matrix products in bfloat16; their rounding is emulated, so any CPU can run it
  fast      compiled, in float32
"""

from contextlib import contextmanager, nullcontext
from unittest import mock

import gymnasium as gym
import torch
from common import get_tuning_cycles, print_table

import ecodrive as ed
from ecodrive.rl.engine import compiler, matmul_decompositions
from ecodrive.rl.engine.matmul_decompositions import decompose_matmul

TRAINING_STEPS = 128_000
SETTINGS_BY_ARM = {
    "plain": {"compile": False, "round_updates": 1},
    "bfloat16": {},
    "fast": {"bfloat16": False},
}


def decompose_with_emulated_bfloat16(left, right, **cpu_options):
    """Decompose a product as on a CPU with bfloat16 instructions, but compute it in float32 and round the result."""
    if left.dtype != torch.bfloat16:
        # This casts the operands of a large product, which the tracer then passes to this function again.
        return decompose_matmul(left, right, use_register_blocking=False, use_bfloat16=True)
    # baddbmm has no decomposition, so the recursion ends here.
    zero = left.new_zeros((), dtype=torch.float32)
    return torch.baddbmm(zero, left.float(), right.float(), beta=0).bfloat16()


@contextmanager
def emulate_bfloat16():
    with (
        mock.patch.object(matmul_decompositions, "decompose_matmul", decompose_with_emulated_bfloat16),
        mock.patch.dict(compiler.INDUCTOR_OPTIONS, emulate_precision_casts=True),
    ):
        yield


def evaluate_truck_policy(policy):
    results = ed.truck.evaluate({"sac": policy}, get_tuning_cycles()[:6]).query("status != 'battery alone'")
    return {"gap_pct": results.gap_to_dp_pct.mean(skipna=False)}


def evaluate_bus_policy(policy):
    results = ed.bus.evaluate({"sac": policy, "krauss": ed.bus.Krauss()}, runs=50, seed=1_000)
    changes_pct = ed.bus.compare(results, "krauss").set_index(["controller", "metric"]).change_pct
    return {"saving_pct": -changes_pct["sac", "energy_kwh"], "time_added_pct": changes_pct["sac", "time_s"]}


def train_and_evaluate(seed, arm, vehicle):
    envs = gym.make_vec(f"ecodrive/{vehicle}-v0", 64)
    agent = ed.SAC(envs, seed=seed, **SETTINGS_BY_ARM[arm])
    with emulate_bfloat16() if arm == "bfloat16" else nullcontext():
        ed.train(agent, envs, TRAINING_STEPS, progress=False)
    evaluate_policy = evaluate_truck_policy if vehicle == "Truck" else evaluate_bus_policy
    return evaluate_policy(agent.policy)


def main():
    grid = {"arm": list(SETTINGS_BY_ARM), "vehicle": ["Truck", "Bus"]}
    results = ed.study(train_and_evaluate, grid, seeds=range(3))
    # The vehicles fill different columns, so first() merges their two rows.
    scores = results.drop(columns=["vehicle", "error"]).groupby(["arm", "seed"]).first()
    print_table("By seed", scores.unstack(), digits=2)


if __name__ == "__main__":
    main()
