"""Reproduce the bus paper, with its own settings and with ecodrive's defaults.

The experiments are offline learning (its Table 3), the correlation of power with halts, SAC against PPO and TD3, SAC
against the Krauss driver in SUMO, and the trajectories and energy of one run (its Figures 7 and 8).
"""

import pandas as pd
from common import LAYOUTS
from matplotlib import pyplot as plt
from reproduction import bus_runs
from reproduction.bus_runs import SCALES, SETTINGS_NAMES
from reproduction.harness import Reproduction, build_argument_parser, resolve_path

import ecodrive as ed

LEARNERS = ("TD3", "SAC", "PPO")
MOVING_AVERAGE_EPISODES = 10


def reproduce_offline_results(reproduction, log_path):
    source = "logs" if log_path else "synthetic_logs"
    results = reproduction.run_study(bus_runs.train_offline, {"settings": SETTINGS_NAMES}, log_path=log_path)
    results = results.set_index(["settings", "controller", "seed"])
    reproduction.save_table(f"table_3_{source}", f"Table 3, on {source}", results)

    analysis = ed.bus.analyse(bus_runs.load_logs(log_path))
    correlation = pd.Series({"r": analysis.pearson_r, "p_value": analysis.p_value}, name=source)
    title = "Mean power against halts, between stops and intersections"
    reproduction.save_table(f"pearson_{source}", title, correlation)


def compute_moving_average(returns):
    return returns.rolling(MOVING_AVERAGE_EPISODES, min_periods=1).mean()


def summarize_learners(episodes):
    """Return one row per run. It converges when its moving average first comes within 10% of the best final return."""
    best_return = episodes.final_return.max()
    is_converged = episodes.smoothed_return >= best_return - 0.1 * abs(best_return)
    runs = episodes.assign(converged_step=episodes.step.where(is_converged)).groupby(["learner", "seed"])
    return runs.agg(
        trips=("step", "size"),
        final_return=("final_return", "first"),
        converged_at=("converged_step", "min"),
    )


def plot_learning_curves(episodes):
    figure, ax = plt.subplots(figsize=(8, 4), layout="constrained")
    for (learner, seed), run in episodes.groupby(["learner", "seed"]):
        label = learner if seed == 0 else None
        ax.plot(run.step, run.smoothed_return, color=f"C{LEARNERS.index(learner)}", label=label)
    ax.set_title("One line per seed")
    ax.set_xlabel("Env steps")
    ax.set_ylabel(f"Return by Eq. 6, mean of {MOVING_AVERAGE_EPISODES} episodes")
    ax.legend()
    return figure


def reproduce_learner_comparison(reproduction):
    """Train all online learners. The later experiments load the SAC policies that this saves."""
    grid = {"learner": ["defaults", *LEARNERS]}
    results = reproduction.run_study(bus_runs.train_online, grid, policy_directory=reproduction.policy_directory)
    episodes = results[results.learner != "defaults"]
    smoothed_returns = episodes.groupby(["learner", "seed"])["return"].transform(compute_moving_average)
    episodes = episodes.assign(smoothed_return=smoothed_returns)
    reproduction.save_table("learners", "SAC, PPO and TD3", summarize_learners(episodes))
    reproduction.save_figure("learners", plot_learning_curves(episodes))


def reproduce_krauss_comparison(reproduction):
    grid = {"settings": SETTINGS_NAMES, "layout": LAYOUTS}
    results = reproduction.run_study(bus_runs.compare_with_krauss, grid, policy_directory=reproduction.policy_directory)
    # The Krauss driver's rows are the same for every seed.
    results = results[(results.controller == "SAC") | (results.seed == 0)]
    table = results.set_index(["settings", "layout", "metric", "controller", "seed"]).sort_index()
    reproduction.save_table("against_krauss", f"{reproduction.scale.evaluation_runs} paired runs in SUMO", table)


def reproduce_trace_figures(reproduction, settings, file_suffix):
    controllers = bus_runs.load_controllers(0, settings, reproduction.policy_directory)
    env_settings = bus_runs.get_evaluation_settings(settings)
    traces = {name: ed.bus.trace(controller, **env_settings) for name, controller in controllers.items()}
    for figure_number, plot_traces in ((7, ed.bus.plot_time_space), (8, ed.bus.plot_energy)):
        figure = plot_traces(traces)
        figure.suptitle(f"{settings.capitalize()}; seed 0, run 0")
        reproduction.save_figure(f"figure_{figure_number}{file_suffix}", figure)


def main():
    parser = build_argument_parser(__doc__, SCALES)
    parser.add_argument("--logs", type=resolve_path, help="a directory of bus logs; default: synthetic logs")
    arguments = parser.parse_args()
    reproduction = Reproduction(SCALES[arguments.scale], arguments.out / f"bus_{arguments.scale}")

    reproduce_offline_results(reproduction, arguments.logs)
    reproduce_learner_comparison(reproduction)
    reproduce_krauss_comparison(reproduction)
    reproduce_trace_figures(reproduction, "paper", file_suffix="")
    reproduce_trace_figures(reproduction, "defaults", file_suffix="_defaults")
    print(f"\nTables and figures are in {reproduction.output_directory}")


if __name__ == "__main__":
    main()
