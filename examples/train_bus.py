"""Train a bus policy as ``pretrained("bus")`` was trained, on synthetic corridors alone.

A network first imitates the coasting driver, and PPO then improves it. It is conditioned on the weight of time, so
`tune_policy` can set its trip time. For your own fleet, change ``BUS`` and ``make_corridors``. The shipped policy is

    python examples/train_bus.py runs/first
    python examples/train_bus.py runs/second --start runs/first --seed 3
"""

import argparse

import gymnasium as gym
import numpy as np

import ecodrive as ed

BUS = ed.bus.Bus()
TIME_RANGE_KW = (0, 140)
DEFAULT_TIME_KW = 80
ENV_COUNT = 512
TEACHER_COUNT = 7
# The imitation takes this fraction of PPO's steps.
IMITATION_FRACTION = 0.08
PPO_SETTINGS = {"actor_rate_factor": 0.6, "critic_warmup_rollouts": 10, "initial_noise": 0.11, "final_noise": 0.03}
PRICED_REWARD = ed.bus.PricedReward(time_kw=None)


class ConditionedCoasting:
    """In each env, the coasting driver whose weight of time is nearest to the episode's."""

    def start(self, envs):
        weights_kw = np.linspace(*TIME_RANGE_KW, 2 * TEACHER_COUNT + 1)[1::2]
        action_functions = [ed.bus.Coasting(time_kw=time_kw).start(envs) for time_kw in weights_kw]

        def compute_actions(observations, rewards, first):
            actions = np.stack([function(observations, rewards, first) for function in action_functions])
            nearest = np.abs(weights_kw[:, None] - envs.quantities.time_kw).argmin(0)
            return actions[nearest, np.arange(envs.num_envs)]

        return compute_actions


def compute_reward(quantities):
    """Return the default reward, made easier to predict. Neither change alters which driver is best in an episode."""
    # Typical costs per stop and per metre are refunded, so that a state's value depends little on the road's length.
    stop_refund = quantities.docking * (0.45 + 0.01 * quantities.time_kw)
    distance_refund = quantities.step_m * (1e-3 + 1.5e-5 * quantities.time_kw)
    # Returns then have a similar scale at every weight of time.
    scale = 120 / (quantities.time_kw + 40)
    return scale * (PRICED_REWARD(quantities) + stop_refund + distance_refund)


def make_corridors():
    corridors = [ed.bus.random_corridor(seed) for seed in range(900)]
    return corridors + [ed.bus.extreme_corridor(seed) for seed in range(900, 1_000)]


def make_envs():
    return gym.make_vec(
        "ecodrive/Bus-v0", ENV_COUNT, bus=BUS, corridor=make_corridors(), time_kw=TIME_RANGE_KW, reward=compute_reward
    )


def train_policy(steps, seed):
    envs = make_envs()
    agent = ed.PPO(envs, seed=seed, **PPO_SETTINGS)
    ed.imitate(agent, ConditionedCoasting(), envs, round(IMITATION_FRACTION * steps))
    ed.train(agent, envs, steps)
    return agent.policy.fix_features(time_kw=DEFAULT_TIME_KW)


def continue_training(policy, steps, seed):
    agent = ed.PPO.from_policy(policy.conditioned, seed=seed, initial_noise=0.07, final_noise=0.025)
    ed.train(agent, make_envs(), steps)
    return agent.policy.fix_features(time_kw=DEFAULT_TIME_KW)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory")
    parser.add_argument("--steps", type=int, default=12_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", help="the output directory of an earlier run, to continue from")
    arguments = parser.parse_args()
    if arguments.start:
        policy = continue_training(ed.Policy.load(arguments.start), arguments.steps, arguments.seed)
    else:
        policy = train_policy(arguments.steps, arguments.seed)
    policy.save(arguments.output_directory)


if __name__ == "__main__":
    main()
