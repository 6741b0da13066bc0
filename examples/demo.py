"""Train a truck policy with SAC and a bus policy with PPO, compare each with its baselines, and save the figures."""

from pathlib import Path

import gymnasium as gym

import ecodrive as ed

TRUCK_STEPS = 600_000
BUS_IMITATION_STEPS = 300_000
BUS_STEPS = 2_000_000
OUTPUT_DIRECTORY = Path("runs/demo")


def train_and_save(agent, envs, steps, name):
    history = ed.train(agent, envs, steps=steps)
    agent.save(OUTPUT_DIRECTORY / name)
    ed.plot_learning(history).savefig(OUTPUT_DIRECTORY / f"{name}_learning.png")
    return agent.policy


def train_truck_policy():
    envs = gym.make_vec("ecodrive/Truck-v0", 64)
    return train_and_save(ed.SAC(envs, seed=0), envs, TRUCK_STEPS, "truck")


def train_bus_policy():
    envs = gym.make_vec("ecodrive/Bus-v0", 512)
    agent = ed.PPO(envs, seed=0, actor_rate_factor=0.6, critic_warmup_rollouts=10)
    ed.imitate(agent, ed.bus.Coasting(), envs, BUS_IMITATION_STEPS)
    return train_and_save(agent, envs, BUS_STEPS, "bus")


def run_truck_demo():
    print("Truck: training on synthetic cycles")
    controllers = {
        "sac": train_truck_policy(),
        "dp": ed.truck.DP(),
        "ecms": ed.truck.ECMS(),
        "thermostat": ed.truck.Thermostat(),
    }
    cycles = [ed.truck.cycle("hwfet").repeat(10), ed.truck.cycle("us06_highway").repeat(21)]
    results = ed.truck.evaluate(controllers, cycles).set_index(["cycle", "controller"]).sort_index()
    print(results[["fuel_g", "mpg", "final_soc", "starts", "gap_to_dp_pct"]].round(3).to_string())

    traces = {name: ed.truck.trace(controller, cycles[0]) for name, controller in controllers.items()}
    ed.truck.plot_soc(traces).savefig(OUTPUT_DIRECTORY / "truck_soc.png")
    ed.truck.plot_engine(traces["sac"]).savefig(OUTPUT_DIRECTORY / "truck_engine.png")
    ed.truck.plot_operating_points(traces).savefig(OUTPUT_DIRECTORY / "truck_operating_points.png")


def run_bus_demo():
    print("\nBus: training on the bus paper's corridor")
    controllers = {
        "ppo": train_bus_policy(),
        "krauss": ed.bus.Krauss(),
        "advisory": ed.bus.Advisory(),
        "coasting": ed.bus.Coasting(),
    }
    results = ed.bus.evaluate(controllers, runs=100)
    comparison = ed.bus.compare(results, baseline="krauss").set_index(["metric", "controller"]).sort_index()
    print(comparison[["mean", "change_pct", "change_low_pct", "change_high_pct", "p_value"]].round(3).to_string())

    traces = {name: ed.bus.trace(controllers[name]) for name in ("ppo", "krauss")}
    ed.bus.plot_time_space(traces).savefig(OUTPUT_DIRECTORY / "bus_time_space.png")
    ed.bus.plot_speed(traces).savefig(OUTPUT_DIRECTORY / "bus_speed.png")
    ed.bus.plot_energy(traces).savefig(OUTPUT_DIRECTORY / "bus_energy.png")
    ed.bus.plot_trade_off(results).savefig(OUTPUT_DIRECTORY / "bus_trade_off.png")
    ed.bus.record_gif(controllers["ppo"], OUTPUT_DIRECTORY / "bus.gif")


def main():
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    run_truck_demo()
    run_bus_demo()
    print(f"\nAgents and figures are in {OUTPUT_DIRECTORY}")


if __name__ == "__main__":
    main()
