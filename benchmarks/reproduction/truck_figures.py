"""The truck paper's learning curves (its Figure 3) and engine profiles (its Figures 7 and 8)."""

from typing import NamedTuple

from matplotlib import pyplot as plt

from reproduction.truck_runs import LONG_GRU_AGENT, SELECTED_AGENTS, SEQUENTIAL_SAMPLING_AGENT, SINGLE_LAP_AGENT, STAGES


class Ablation(NamedTuple):
    """One panel of Figure 3."""

    title: str
    stage: str
    agent_names: list[str]


SELECTED_AGENT_NAMES = list(SELECTED_AGENTS.values())
SINGLE_STEP_AGENT_NAMES = ["FFN-FFN", "GRU-GRU, k=1", "DT-GRU, k=1", "GRU-FFN, k=1", "DT-DT, k=1"]
ABLATIONS = [
    Ablation("1. Sampling", STAGES[0], ["FFN-FFN", SINGLE_LAP_AGENT, SEQUENTIAL_SAMPLING_AGENT]),
    Ablation("2. Actor and critic", STAGES[0], SINGLE_STEP_AGENT_NAMES),
    Ablation("3. Context", STAGES[0], [*SELECTED_AGENT_NAMES, LONG_GRU_AGENT, "DT-GRU, k=10"]),
    Ablation(f"4. Varying {STAGES[1]}", STAGES[1], SELECTED_AGENT_NAMES),
    Ablation(f"5. Varying {STAGES[2]}", STAGES[2], SELECTED_AGENT_NAMES),
    Ablation(f"6. Varying {STAGES[3]}", STAGES[3], SELECTED_AGENT_NAMES),
]
REWARD_TICKS = (0, -0.02, -0.05, -0.1, -0.3, -1)


def plot_learning_curves(episodes):
    """Return a figure with one panel per ablation."""
    figure, axes = plt.subplots(2, 3, figsize=(13, 8), sharey=True, layout="constrained")
    for ax, ablation in zip(axes.flat, ABLATIONS, strict=True):
        stage_episodes = episodes[episodes.stage == ablation.stage]
        for agent_name in ablation.agent_names:
            _plot_learning_curve(ax, stage_episodes[stage_episodes.agent == agent_name], agent_name)
        ax.set(title=ablation.title, xlabel="Episode", ylabel="Reward per step")
        ax.set_yscale("symlog", linthresh=0.05)
        ax.set_yticks(REWARD_TICKS, labels=[str(tick) for tick in REWARD_TICKS])
        ax.legend(fontsize="small", loc="lower right", ncols=2)
    axes[0, 0].set_ylim(-4, 0.005)
    return figure


def _plot_learning_curve(ax, episodes, label):
    """Plot the moving average of the reward per step: its mean over seeds, in a band from minimum to maximum."""
    rewards = episodes.pivot(index="episode", columns="seed", values="step_reward").dropna()
    window_size = min(10, max(1, len(rewards) // 7))
    curves = rewards.rolling(window_size, min_periods=1).mean()
    (line,) = ax.plot(curves.mean(axis=1), marker=".", label=label)
    ax.fill_between(curves.index, curves.min(axis=1), curves.max(axis=1), color=line.get_color(), alpha=0.15)


def plot_engine_profiles(traces, column, axis_label):
    """Return a figure of ``column`` over time, with one panel per controller."""
    figure, axes = plt.subplots(len(traces), figsize=(8, 6), sharex=True, sharey=True, layout="constrained")
    for index, (name, trace) in enumerate(traces.items()):
        axes[index].plot(trace.time_s / 60, trace[column], color=f"C{index}", linewidth=0.6)
        axes[index].set_ylabel(name)
    figure.supxlabel("Time (min)")
    figure.supylabel(axis_label)
    return figure
