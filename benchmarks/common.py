"""Shared by the benchmarks: public data, test and tuning cycles, timing, and printing of results."""

import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

import ecodrive as ed

# The bus paper's three corridor layouts, as `ed.bus.corridor` names them.
LAYOUTS = ("both", "upstream", "downstream")


def get_data_path(*parts):
    """Return a path inside the public data directory. Exit if ``ECODRIVE_DATA`` is not set."""
    if "ECODRIVE_DATA" not in os.environ:
        sys.exit("ECODRIVE_DATA is not set. Set it to the public data directory, which docs/results.md describes")
    return Path(os.environ["ECODRIVE_DATA"], *parts)


def read_public_cycle(name):
    """Return the drive cycle ``cycles/<name>.csv`` of the public data."""
    return ed.truck.Cycle.read(get_data_path("cycles", f"{name}.csv"))


def get_test_cycles():
    """Return the test set. No default setting and no pretrained policy is trained or tuned on it."""
    return [
        ed.truck.cycle("hwfet").repeat(10),
        ed.truck.cycle("us06_highway").repeat(21),
        read_public_cycle("hhddt_cruise").repeat(5),
        read_public_cycle("nrel_c8_linehaul"),
    ]


def get_test_routes():
    """Return the graded test routes, each repeated until it needs fuel. Nothing is trained or tuned on them either."""
    return [
        ed.truck.cycle("gem_55mph_grade").repeat(10),
        ed.truck.cycle("gem_65mph_grade").repeat(10),
        ed.truck.Cycle.read(get_data_path("as-published", "Long_Haul.vdri")).repeat(2),
        ed.truck.Cycle.read(get_data_path("as-published", "Interurban.vdri")).repeat(2),
    ]


def get_tuning_cycles():
    """Return the validation set for tuning: 16 synthetic cycles of 9,000 s, with seeds that training does not use."""
    return [ed.truck.synthetic_cycle(seed, 9_000) for seed in range(1_000, 1_016)]


def get_tuning_routes():
    """Return 16 synthetic routes of 9,000 s without zones or chargers, with seeds that training does not use."""
    return [ed.truck.synthetic_route(seed, 9_000, events=False) for seed in range(1_000, 1_016)]


def needs_preview(controller):
    """Return whether a truck controller is `MPC`, or a policy that observes the preview."""
    if isinstance(controller, ed.truck.MPC):
        return True
    return hasattr(controller, "spec") and bool(set(controller.spec.features) & set(ed.truck.PREVIEW_FEATURES))


def time_call(function, *args, **kwargs):
    """Call ``function``, and return its result and the wall time in seconds."""
    start_time = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start_time


def run_in_subprocess(function, *args):
    """Call ``function`` in a newly spawned process, and return its result."""
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *args).result()


def measure_best_time(function, repeats=3):
    """Return the minimum wall time in seconds over ``repeats`` calls of ``function``."""
    return min(time_call(function)[1] for _ in range(repeats))


def print_table(title, table, digits=3):
    """Print ``title`` and then ``table``, which is anything that ``pd.DataFrame`` accepts."""
    print(f"\n{title}\n{pd.DataFrame(table).round(digits).to_string()}", flush=True)
