"""Reproduce the truck paper, with its own settings and with ecodrive's defaults.

The experiments are its six ablations (Figure 3), its comparison with dynamic programming (DP) in the forward simulator
(Table 3), and the SOC and engine profiles of that comparison (Figures 4 to 8).
"""

import math

import pandas as pd
from reproduction import truck_figures, truck_runs
from reproduction.harness import Reproduction, build_argument_parser, resolve_path
from reproduction.truck_runs import ARCHITECTURES, POLICY_NAMES, SCALES, SELECTED_AGENTS

import ecodrive as ed

# The training regimes that have figures, with the suffixes of their file names.
FIGURE_SUFFIXES = {"paper, varied": "", "defaults": "_defaults"}
SOC_FIGURE_NUMBERS = {"HFET": 4, "US06": 5, "HHDDT": 6}


def compute_last_quarter_mean(values):
    return values.tail(math.ceil(len(values) / 4)).mean()


def reproduce_ablations(reproduction):
    grid = {"agent": list(ARCHITECTURES)}
    episodes = reproduction.run_study(truck_runs.run_ablation, grid, policy_directory=reproduction.policy_directory)
    step_rewards = episodes.groupby(["stage", "agent", "seed"], sort=False).step_reward
    final_rewards = step_rewards.agg(compute_last_quarter_mean).unstack()
    reproduction.save_table("ablations", "Reward per step in the last quarter of each stage, by seed", final_rewards)
    reproduction.save_figure("figure_3", truck_figures.plot_learning_curves(episodes))


def train_default_agents(reproduction):
    grid = {"network": list(SELECTED_AGENTS)}
    costs = reproduction.run_study(truck_runs.train_with_defaults, grid, policy_directory=reproduction.policy_directory)
    reproduction.save_table("defaults", "Training with the defaults", costs)


def reproduce_dp_comparison(reproduction, hhddt_path):
    """Save the paper's metric, the change in MPG regardless of final SOC, beside the gap to DP at equal final SOC."""
    results = reproduction.run_study(
        truck_runs.evaluate_controllers,
        {"training": list(POLICY_NAMES)},
        policy_directory=reproduction.policy_directory,
        hhddt_path=hhddt_path,
    )
    dp_mpg = results.mpg.where(results.controller == "DP").groupby(results.cycle).transform("first")
    results["soc_pct"] = 100 * results.final_soc
    results["mpg_change_pct"] = 100 * (results.mpg / dp_mpg - 1)
    table = results.pivot_table(
        values=["soc_pct", "mpg", "mpg_change_pct", "gap_to_dp_pct", "starts", "unmet_kwh"],
        index=["training", "cycle", "controller"],
        columns="seed",
        sort=False,
        dropna=False,
    )
    reproduction.save_table("table_3", "Table 3 in the forward simulator, by seed", table)


def trace_controllers(reproduction, training, cycle):
    """Return the trace of each controller of seed 0, by name."""
    controllers = truck_runs.load_controllers(0, training, reproduction.policy_directory)
    env_settings = truck_runs.get_evaluation_settings(training)
    return {name: ed.truck.trace(controller, cycle, **env_settings) for name, controller in controllers.items()}


def save_trace_figure(reproduction, figure_number, figure, training, cycle_name):
    figure.suptitle(f"{cycle_name}; {training}; seed 0")
    reproduction.save_figure(f"figure_{figure_number}{FIGURE_SUFFIXES[training]}", figure)


def reproduce_trace_figures(reproduction, hhddt_path):
    """Save the SOC on every test cycle, and the engine's speed, torque and torque noise on the last one."""
    cycles = truck_runs.build_test_cycles(reproduction.scale, hhddt_path)
    last_cycle_name = list(cycles)[-1]
    torque_noise = {}
    for training in FIGURE_SUFFIXES:
        traces_by_cycle = {name: trace_controllers(reproduction, training, cycle) for name, cycle in cycles.items()}
        for cycle_name, traces in traces_by_cycle.items():
            soc_figure = ed.truck.plot_soc(traces)
            save_trace_figure(reproduction, SOC_FIGURE_NUMBERS[cycle_name], soc_figure, training, cycle_name)

        traces = traces_by_cycle[last_cycle_name]
        speed_figure = truck_figures.plot_engine_profiles(traces, "engine_rpm", "Engine speed (rpm)")
        save_trace_figure(reproduction, 7, speed_figure, training, last_cycle_name)
        torque_figure = truck_figures.plot_engine_profiles(traces, "engine_nm", "Engine torque (Nm)")
        save_trace_figure(reproduction, 8, torque_figure, training, last_cycle_name)
        torque_noise[training] = {name: trace.engine_nm.diff().std() for name, trace in traces.items()}

    title = f"RMS change of torque on {last_cycle_name}, Nm/s; seed 0"
    reproduction.save_table("torque_noise", title, pd.DataFrame(torque_noise))


def main():
    parser = build_argument_parser(__doc__, SCALES)
    parser.add_argument("--hhddt", type=resolve_path, help="the file of the HHDDT cruise cycle; default: omit it")
    arguments = parser.parse_args()
    reproduction = Reproduction(SCALES[arguments.scale], arguments.out / f"truck_{arguments.scale}")

    reproduce_ablations(reproduction)
    train_default_agents(reproduction)
    reproduce_dp_comparison(reproduction, arguments.hhddt)
    reproduce_trace_figures(reproduction, arguments.hhddt)
    print(f"\nTables and figures are in {reproduction.output_directory}")


if __name__ == "__main__":
    main()
