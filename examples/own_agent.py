"""Plug in an agent of your own: DDPG (Lillicrap et al., 2016) in plain PyTorch."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import ecodrive as ed


def make_mlp(input_size, output_size):
    return nn.Sequential(nn.Linear(input_size, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, output_size))


class DDPG:
    def __init__(self, env, seed=0, gamma=0.98, tau=0.02):
        torch.manual_seed(seed)
        self.spec = ed.Spec.of(env)
        self.rng = np.random.default_rng(seed)
        self.gamma = gamma
        self.tau = tau
        actor = nn.Sequential(make_mlp(self.spec.observation_size, self.spec.action_size), nn.Tanh())
        critic = make_mlp(self.spec.observation_size + self.spec.action_size, 1)
        self.online = nn.ModuleDict({"actor": actor, "critic": critic})
        self.target = deepcopy(self.online).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.online.parameters(), lr=2e-3, fused=True)

    @property
    def policy(self):
        return self  # start() makes this object a Controller

    def start(self, envs, noise_std=0.0):
        def compute_actions(observations, rewards, first):
            actions = self.online.actor(torch.from_numpy(observations)).numpy(force=True)
            if noise_std:
                actions += self.rng.normal(0, noise_std, actions.shape)
            return self.spec.denormalize_actions(actions)

        return compute_actions

    def start_exploration(self, envs):
        return self.start(envs, noise_std=0.2)

    def update(self, replay, count=1):
        for _ in range(count):
            batch = replay.sample(self.rng, 128, gamma=self.gamma)
            fields = (batch.observations, batch.actions, batch.rewards, batch.next_observations, batch.discounts)
            observations, actions, rewards, next_observations, discounts = map(torch.from_numpy, fields)
            next_q = self.target.critic(torch.cat([next_observations, self.target.actor(next_observations)], 1))
            q_values = self.online.critic(torch.cat([observations, actions], 1))
            critic_loss = (q_values[:, 0] - (rewards + discounts * next_q[:, 0])).square().mean()
            actor_loss = -self.online.critic(torch.cat([observations, self.online.actor(observations)], 1)).mean()
            self.optimizer.zero_grad()
            critic_loss.backward()
            actor_loss.backward(inputs=list(self.online.actor.parameters()))
            self.optimizer.step()
            for target, online in zip(self.target.parameters(), self.online.parameters(), strict=True):
                target.lerp_(online.detach(), self.tau)
        return {"critic_loss": critic_loss.item(), "actor_loss": actor_loss.item()}

    def state_dict(self):
        parts = {name: getattr(self, name).state_dict() for name in ("online", "target", "optimizer")}
        return parts | {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state):
        for name in ("online", "target", "optimizer"):
            getattr(self, name).load_state_dict(state[name])
        self.rng.bit_generator.state = state["rng"]


if __name__ == "__main__":
    env = gym.make("Pendulum-v1")
    agent = DDPG(env)
    ed.train(agent, env, steps=8_000, checkpoint="runs/ddpg")
    print("Mean return:", ed.episode_returns(agent.policy, gym.make_vec("Pendulum-v1", 20), 20).mean())
