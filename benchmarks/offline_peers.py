"""Measure the update rates of CQL and the Decision Transformer (DT), in ecodrive and in d3rlpy.

Both libraries train on the same random dataset, with equal network and batch sizes. d3rlpy pins an old Gymnasium, so
it runs in a subprocess with the interpreter of its own environment. Each library is imported only where it is used.
"""

import argparse
import subprocess
import time
from functools import partial
from typing import NamedTuple

import numpy as np

TRANSITION_COUNT = 50_000
EPISODE_LENGTH = 50
OBSERVATION_SIZE = 4
THREAD_COUNTS = (1, 2)
WARMUP_UPDATES = 5

CQL_UPDATES = 1_500
CQL_BATCH_SIZE = 128
CQL_HIDDEN_SIZES = (128, 128)

DT_UPDATES = 20
DT_BATCH_SIZE = 64
DT_CONTEXT = 20
DT_LAYERS = 3

# Distinguishes the results from d3rlpy's log in the subprocess's output.
RESULT_PREFIX = "RATE"


class Dataset(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray


def generate_dataset(rng):
    return Dataset(
        observations=rng.normal(size=(TRANSITION_COUNT, OBSERVATION_SIZE)).astype(np.float32),
        actions=rng.uniform(-1, 1, (TRANSITION_COUNT, 1)).astype(np.float32),
        rewards=rng.normal(size=TRANSITION_COUNT).astype(np.float32),
        terminated=np.arange(TRANSITION_COUNT) % EPISODE_LENGTH == EPISODE_LENGTH - 1,
    )


def print_update_rate(label, fit, update_count):
    """Warm up, time ``fit(update_count)``, and print the updates per second."""
    fit(WARMUP_UPDATES)
    start_time = time.perf_counter()
    fit(update_count)
    elapsed_s = time.perf_counter() - start_time
    print(f"{RESULT_PREFIX} {label}: {update_count / elapsed_s:.1f} updates/s", flush=True)


def benchmark_ecodrive(dataset, rng):
    import ecodrive as ed
    from ecodrive.rl.algorithms.behavior_cloning import train_behavior_cloning
    from ecodrive.rl.engine.threads import use_torch_threads

    spec = ed.Spec(
        features=[f"feature_{index}" for index in range(OBSERVATION_SIZE)],
        centers=(0,) * OBSERVATION_SIZE,
        scales=(1,) * OBSERVATION_SIZE,
        action_low=(-1,),
        action_high=(1,),
    )
    episodes = ed.Episodes(
        spec,
        observations=dataset.observations,
        actions=dataset.actions,
        rewards=dataset.rewards,
        next_observations=np.roll(dataset.observations, -1, axis=0),
        terminated=dataset.terminated,
        last=dataset.terminated,
    )
    encoder = ed.FFN(hidden=CQL_HIDDEN_SIZES)
    cql = ed.CQL(spec, actor=encoder, critic=encoder, batch_size=CQL_BATCH_SIZE, compile=True)
    print_update_rate("ecodrive CQL", partial(cql.fit, episodes, progress=False), CQL_UPDATES)

    transformer = ed.QDT(spec, ed.DT(context=DT_CONTEXT, width=128, layers=DT_LAYERS, heads=1)).policy.actor

    # `QDT.fit` would also time its return baseline, which d3rlpy's DT does not have.
    def fit_transformer(update_count):
        train_behavior_cloning(
            transformer,
            episodes,
            get_returns=np.zeros_like,
            rng=rng,
            update_count=update_count,
            batch_size=DT_BATCH_SIZE,
            learning_rate=1e-4,
        )

    for thread_count in THREAD_COUNTS:
        with use_torch_threads(thread_count):
            print_update_rate(f"ecodrive DT, {thread_count} threads", fit_transformer, DT_UPDATES)


def benchmark_d3rlpy(dataset):
    import d3rlpy
    import torch

    mdp_dataset = d3rlpy.dataset.MDPDataset(dataset.observations, dataset.actions, dataset.rewards, dataset.terminated)
    encoder_factory = d3rlpy.models.VectorEncoderFactory(list(CQL_HIDDEN_SIZES))
    cql_config = d3rlpy.algos.CQLConfig(
        batch_size=CQL_BATCH_SIZE,
        actor_encoder_factory=encoder_factory,
        critic_encoder_factory=encoder_factory,
        n_action_samples=2,  # from each of three distributions, which equals ecodrive's six sampled actions
        alpha_learning_rate=0.0,
    )
    dt_config = d3rlpy.algos.DecisionTransformerConfig(
        batch_size=DT_BATCH_SIZE,
        context_size=DT_CONTEXT,
        num_layers=DT_LAYERS,
        attn_dropout=0.0,
        resid_dropout=0.0,
        embed_dropout=0.0,
    )

    def fit_algorithm(algorithm, update_count):
        algorithm.fit(
            mdp_dataset,
            n_steps=update_count,
            n_steps_per_epoch=update_count,
            logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
            show_progress=False,
        )

    for thread_count in THREAD_COUNTS:
        torch.set_num_threads(thread_count)
        fit_cql = partial(fit_algorithm, cql_config.create())
        print_update_rate(f"d3rlpy CQL, {thread_count} threads", fit_cql, CQL_UPDATES // 3)
        fit_transformer = partial(fit_algorithm, dt_config.create())
        print_update_rate(f"d3rlpy DT, {thread_count} threads", fit_transformer, DT_UPDATES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("python", nargs="?", help="the interpreter of an environment that has d3rlpy")
    mode.add_argument("--peer", action="store_true", help="measure only d3rlpy, in this interpreter")
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    dataset = generate_dataset(rng)
    if arguments.peer:
        benchmark_d3rlpy(dataset)
        return
    benchmark_ecodrive(dataset, rng)
    output = subprocess.check_output([arguments.python, __file__, "--peer"], text=True)
    for line in output.splitlines():
        if line.startswith(RESULT_PREFIX):
            print(line)


if __name__ == "__main__":
    main()
