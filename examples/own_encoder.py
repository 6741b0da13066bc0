"""Define a custom encoder, a causal convolution, and use it in both the actor and the critic."""

from dataclasses import dataclass

import gymnasium as gym
import torch
from torch import nn

import ecodrive as ed


@dataclass(frozen=True)
class Convolution(ed.Encoder):
    """The hyperparameters, which are saved with the agent."""

    context: int = 8
    channels: int = 32

    def build(self, observation_size, action_size):
        return CausalConvolution(observation_size, self.channels, self.context)


class CausalConvolution(nn.Module):
    """Maps a window to one vector per step: a convolution over past steps, concatenated with the observation."""

    def __init__(self, observation_size, channel_count, kernel_size):
        super().__init__()
        self.layers = nn.Sequential(
            nn.ZeroPad1d((kernel_size - 1, 0)),
            nn.Conv1d(observation_size, channel_count, kernel_size),
            nn.ReLU(),
        )

    def forward(self, window):
        masked_observations = window.observations * window.mask[..., None]
        activations = self.layers(masked_observations.mT).mT  # Conv1d has time as its last axis
        return torch.cat([activations, window.observations], dim=-1)


def main():
    ed.check_encoder(Convolution())
    envs = gym.make_vec("ecodrive/Truck-v0", 64)
    agent = ed.SAC(envs, actor=Convolution(), critic=Convolution())
    ed.train(agent, envs, steps=200_000)
    agent.save("runs/convolution")
    print(ed.SAC.load("runs/convolution"))  # loading requires Convolution to be defined


if __name__ == "__main__":
    main()
