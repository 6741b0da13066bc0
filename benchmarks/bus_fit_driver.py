"""Compare `fit_driver` with held-out ZTBus logs of route 83, in 4-fold cross-validation by mission.

Each fold calibrates the bus, rebuilds the route and fits the driver on 15 missions. The driver then drives 200 runs,
which are compared with the trips of the other five missions. Their metered energy is adjusted to the route's
temperature and mean load.
"""

import pandas as pd
from bus_tune import compute_means
from common import get_data_path, print_table, time_call

import ecodrive as ed
from ecodrive.bus.logs.logged_trips import measure_logged_trips

FOLD_COUNT = 4
RUN_COUNT = 200
TERMINI = ("Zürich, Bristenstrasse", "Zürich, Milchbuck")


def evaluate_fold(training_logs, test_logs):
    """Return the number of held-out trips, and their logged and simulated means."""
    bus = ed.bus.calibrate(training_logs)
    corridor = ed.bus.corridor_from_logs(training_logs, "83", *TERMINI)
    driver, fitting_time_s = time_call(ed.bus.fit_driver, training_logs, corridor, bus)
    print(f"{driver}, fitted in {fitting_time_s:.0f} s")
    simulated = pd.DataFrame(compute_means([driver], corridor, RUN_COUNT, seed=0, bus=bus)._asdict()).iloc[0]
    trips = measure_logged_trips(test_logs, corridor, bus)
    training_means = measure_logged_trips(training_logs, corridor, bus).mean()
    return {
        "trips": pd.Series({"count": len(trips)}),
        "logged": trips.mean(),
        "simulated": simulated,
        "error_pct": 100 * (simulated / trips.mean() - 1),
        "standard_error_pct": 100 * trips.sem() / trips.mean(),
        "training_error_pct": 100 * (simulated / training_means - 1),
    }


def main():
    logs = ed.bus.read_logs(get_data_path("ztbus"))
    fold_indices = pd.factorize(logs.log)[0] % FOLD_COUNT
    folds = [
        pd.concat(evaluate_fold(logs[fold_indices != index], logs[fold_indices == index]))
        for index in range(FOLD_COUNT)
    ]
    table = pd.DataFrame(folds)
    print_table("Folds", table.T, digits=2)
    pooled = table.mul(table["trips", "count"], axis=0).sum()
    print_table("Error over all held-out trips, in percent", 100 * (pooled["simulated"] / pooled["logged"] - 1), 2)


if __name__ == "__main__":
    main()
