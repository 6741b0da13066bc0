"""Measure the inference latency and training throughput of sequence models, on one thread.

Latency is that of one decision, in Python and in ONNX Runtime. Throughput is the number of transitions per second that
enter the loss. The reference is the truck paper's SAC (its Algorithm 1) in plain PyTorch on random data, whose critics
learn from every step of a window and whose actor learns from the last step only.
"""

import copy
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import torch
from common import measure_best_time, print_table
from torch import nn

import ecodrive as ed

OBSERVATION_SIZE = len(ed.truck.DEFAULT_FEATURES)
ACTION_SIZE = 2
HIDDEN_SIZE = 128
REFERENCE_BATCH_SIZE = 64
GAMMA = 0.99
TAU = 0.005
ENTROPY_COEFFICIENT = 0.1


class ReferenceGRU(nn.Module):
    """A two-layer GRU over the concatenation of its inputs."""

    def __init__(self, input_size, output_size):
        super().__init__()
        self.gru = nn.GRU(input_size, HIDDEN_SIZE, num_layers=2, batch_first=True)
        self.head = nn.Linear(HIDDEN_SIZE, output_size)

    def forward(self, *inputs):
        hidden_states, _ = self.gru(torch.cat(inputs, dim=-1))
        return self.head(hidden_states)


class ReferenceDT(nn.Module):
    """A one-layer Decision Transformer, with a return, an observation and an action token per step."""

    def __init__(self, input_size, output_size):
        super().__init__()
        self.return_embedding = nn.Linear(1, HIDDEN_SIZE)
        self.observation_embedding = nn.Linear(input_size, HIDDEN_SIZE)
        self.action_embedding = nn.Linear(ACTION_SIZE, HIDDEN_SIZE)
        self.block = nn.TransformerEncoderLayer(
            HIDDEN_SIZE, nhead=4, dim_feedforward=2 * HIDDEN_SIZE, dropout=0, batch_first=True
        )
        self.head = nn.Linear(HIDDEN_SIZE, output_size)

    def forward(self, observations):
        # Only the shapes affect the time, so slices of the observations substitute for returns and actions.
        embeddings = [
            self.return_embedding(observations[..., :1]),
            self.observation_embedding(observations),
            self.action_embedding(observations[..., :ACTION_SIZE]),
        ]
        tokens = torch.stack(embeddings, dim=2).flatten(1, 2)
        causal_mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        outputs = self.block(tokens, causal_mask, is_causal=True)
        return self.head(outputs[:, 1::3])  # the observation tokens


class ReferenceSAC:
    """SAC with GRU critics, which updates on one fixed batch of random windows."""

    def __init__(self, actor_type, context):
        self.actor = actor_type(OBSERVATION_SIZE, 2 * ACTION_SIZE)
        self.critics = nn.ModuleList(ReferenceGRU(OBSERVATION_SIZE + ACTION_SIZE, 1) for _ in range(2))
        self.target_critics = copy.deepcopy(self.critics)
        self.critic_optimizer = torch.optim.Adam(self.critics.parameters())
        self.actor_optimizer = torch.optim.Adam(self.actor.parameters())
        self.observations = torch.randn(REFERENCE_BATCH_SIZE, context, OBSERVATION_SIZE)
        self.next_observations = torch.randn(REFERENCE_BATCH_SIZE, context, OBSERVATION_SIZE)
        self.actions = torch.randn(REFERENCE_BATCH_SIZE, context, ACTION_SIZE)
        self.rewards = torch.randn(REFERENCE_BATCH_SIZE, context, 1)

    def compute_soft_values(self, critics, observations):
        mean, log_std = self.actor(observations).chunk(2, dim=-1)
        distribution = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp())
        pre_tanh = distribution.rsample()
        log_jacobian = (1 - pre_tanh.tanh() ** 2 + 1e-6).log()
        log_prob = (distribution.log_prob(pre_tanh) - log_jacobian).sum(dim=-1, keepdim=True)
        q_values = [critic(observations, pre_tanh.tanh()) for critic in critics]
        return torch.minimum(*q_values) - ENTROPY_COEFFICIENT * log_prob

    def update(self):
        with torch.no_grad():
            targets = self.rewards + GAMMA * self.compute_soft_values(self.target_critics, self.next_observations)
        td_errors = [critic(self.observations, self.actions) - targets for critic in self.critics]
        critic_loss = sum(errors.square().mean() for errors in td_errors)
        apply_gradient_step(self.critic_optimizer, critic_loss)

        actor_loss = -self.compute_soft_values(self.critics, self.observations)[:, -1].mean()
        apply_gradient_step(self.actor_optimizer, actor_loss)

        for target, online in zip(self.target_critics.parameters(), self.critics.parameters(), strict=True):
            target.data.lerp_(online.data, TAU)


def apply_gradient_step(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def measure_call_time_s(function, call_count):
    """Return the mean time of ``call_count`` calls, in the fastest of three repeats."""

    def call_repeatedly():
        for _ in range(call_count):
            function()

    return measure_best_time(call_repeatedly) / call_count


def measure_latency(policy):
    compute_action = policy.start()
    observation = np.zeros(OBSERVATION_SIZE, np.float32)
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "policy.onnx")
        ed.truck.export_onnx(policy, model_path)
        session = onnxruntime.InferenceSession(model_path)
    inputs = {node.name: np.zeros(node.shape, np.float32) for node in session.get_inputs()}
    return {
        "decision_ms": 1e3 * measure_call_time_s(lambda: compute_action(observation), call_count=500),
        "onnx_ms": 1e3 * measure_call_time_s(lambda: session.run(None, inputs), call_count=500),
    }


def measure_throughput(agent, reference_actor_type, context):
    """Return the agent's transitions per second, and their ratios to those of the reference's actor and critics."""
    update_time_s = measure_call_time_s(lambda: agent.update(agent.replay), call_count=20)
    transitions_per_s = agent.settings.batch_size * agent.context / update_time_s

    reference = ReferenceSAC(reference_actor_type, context)
    reference_windows_per_s = REFERENCE_BATCH_SIZE / measure_call_time_s(reference.update, call_count=100 // context)
    return {
        "transitions_per_s": transitions_per_s,
        "times_plain_actor": transitions_per_s / reference_windows_per_s,
        "times_plain_critic": transitions_per_s / reference_windows_per_s / context,
    }


def benchmark_actor(encoder, reference_actor_type=None):
    envs = gym.make_vec("ecodrive/Truck-v0", 16)
    agent = ed.SAC(envs, actor=encoder, critic=ed.GRU(context=10))
    ed.train(agent, envs, steps=9_600, updates_per_step=0, progress=False)  # only fills the replay buffer
    results = measure_latency(agent.policy)
    if reference_actor_type is not None:
        results |= measure_throughput(agent, reference_actor_type, encoder.context)
    return results


def main():
    torch.set_num_threads(1)
    results = {
        "FFN": benchmark_actor(ed.FFN()),
        "GRU-GRU": benchmark_actor(ed.GRU(context=10), ReferenceGRU),
        "DT-GRU": benchmark_actor(ed.DT(context=100), ReferenceDT),
    }
    print_table("Sequence models", pd.DataFrame(results).T)


if __name__ == "__main__":
    main()
