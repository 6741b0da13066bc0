"""Sweep the size of the truck's battery, with its mass, over a synthetic working day.

The day has two legs, with a charging stop between them and an engine-off zone at the end. The prices and emission
factors are illustrative: replace them with your own.
"""

from pathlib import Path

import pandas as pd
from matplotlib import pyplot as plt

import ecodrive as ed

CAPACITIES_KWH = (100, 200, 300, 400, 600, 800)
PACK_KG_PER_KWH = 6.0
# With the payload, but without the pack.
BASE_MASS_KG = 30_000
PRICES = ed.truck.EnergyRates(fuel_per_l=1.60, grid_per_kwh=0.25)
EMISSION_FACTORS = ed.truck.EnergyRates(fuel_per_l=2.65, grid_per_kwh=0.35)
OUTPUT_DIRECTORY = Path("runs/pack_size")
AXIS_LABELS = {
    "fuel_l_per_100km": "Fuel (l/100 km)",
    "grid_kwh_per_100km": "Grid energy (kWh/100 km)",
    "cost": "Energy cost per day",
    "co2_kg": "CO₂ per day (kg)",
}


def make_working_day():
    first_leg = ed.truck.synthetic_cycle(500, 9_000)
    day = first_leg.join(ed.truck.synthetic_cycle(501, 9_000), name="working day")
    day = day.with_charging_stop(first_leg.distance_m, duration_s=2_700, power_kw=350)
    return day.with_engine_off_zone(day.distance_m - 5_000)


def evaluate_pack(capacity_kwh, day):
    truck = ed.truck.Truck(
        battery=ed.truck.Battery(max_discharge_c=3).scaled(capacity_kwh),
        mass_kg=BASE_MASS_KG + PACK_KG_PER_KWH * capacity_kwh,
    )
    results = ed.truck.evaluate(
        {"ecms": ed.truck.ECMS()},
        [day],
        truck=truck,
        initial_soc=0.95,
        prices=PRICES,
        emission_factors=EMISSION_FACTORS,
    )
    return results.assign(capacity_kwh=capacity_kwh, mass_kg=truck.mass_kg)


def main():
    day = make_working_day()
    results = pd.concat(evaluate_pack(capacity_kwh, day) for capacity_kwh in CAPACITIES_KWH)
    columns = ["capacity_kwh", "mass_kg", "status", "final_soc", "time_lost_s", *AXIS_LABELS]
    print(results[columns].round(2).to_string(index=False))

    figure, axes = plt.subplots(2, 2, sharex=True, layout="constrained")
    for axis, (column, label) in zip(axes.flat, AXIS_LABELS.items(), strict=True):
        axis.plot(results.capacity_kwh, results[column], marker="o")
        axis.set_ylabel(label)
        axis.set_ylim(0, 1.1 * results[column].max())
    figure.supxlabel("Battery capacity (kWh)")
    figure.suptitle(f"ECMS on a synthetic day of {day.distance_m / 1e3:.0f} km")
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    figure.savefig(OUTPUT_DIRECTORY / "pack_size.png")


if __name__ == "__main__":
    main()
