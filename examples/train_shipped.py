"""Train a truck policy on synthetic trips alone. "truck-preview" is the recipe of the pretrained policy of that name.

"truck" is the same without a preview; ``pretrained("truck")`` is not its result, but a GRU that SAC trained.
For your own vehicle, change ``TRUCK`` and ``make_trips``.
"""

import argparse

import gymnasium as gym

import ecodrive as ed

TRUCK = ed.truck.Truck()
PREVIEWS = {"truck": [None], "truck-preview": ["map", "exact"]}
ITERATIONS = {"truck": 30, "truck-preview": 40}
# Two trips in 13 are stated 10% too short or too long.
STATED_LENGTHS = [1.0] * 11 + [0.9, 1.1]


def make_trips(trip_count):
    """Return trips of 1 to 3 hours. Two thirds are routes, and some of those have a zone or a charger."""
    trips = []
    for seed in range(trip_count):
        generate_trip = ed.truck.synthetic_route if seed % 3 else ed.truck.synthetic_cycle
        trips.append(generate_trip(seed, 3_600 * (1 + seed // 3 % 3)))
    return trips


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PREVIEWS)
    parser.add_argument("output_directory")
    parser.add_argument("--iterations", type=int, help=f"default: {ITERATIONS}")
    parser.add_argument("--trips", type=int, default=240)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    settings = {"truck": TRUCK, "cycles": make_trips(arguments.trips), "stated_length": STATED_LENGTHS, "slice_s": 900}
    envs = [gym.make_vec("ecodrive/Truck-v0", 256, preview=preview, **settings) for preview in PREVIEWS[arguments.name]]
    iterations = ITERATIONS[arguments.name] if arguments.iterations is None else arguments.iterations
    ed.train_truck_policy(envs, iterations, seed=arguments.seed).save(arguments.output_directory)


if __name__ == "__main__":
    main()
