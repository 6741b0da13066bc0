"""Shared by both reproductions: the command line, cached studies, and the output directory."""

import argparse
import sys
from collections import deque
from functools import partial
from pathlib import Path

import gymnasium as gym
from common import print_table
from matplotlib import pyplot as plt

import ecodrive as ed


def build_argument_parser(description, scale_names):
    """Return a parser with the options ``--scale`` and ``--out``."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", choices=scale_names, default="reported")
    parser.add_argument("--out", type=Path, default=Path("runs/reproductions"), help="the parent of the output")
    return parser


def resolve_path(text):
    """Return an absolute path as a string, so that a run's cache key does not depend on how it was spelled."""
    return str(Path(text).resolve())


class Reproduction:
    """One paper's reproduction at one scale.

    Finished runs are cached, so repeating a command resumes it, or only regenerates its tables and figures.
    """

    def __init__(self, scale, output_directory):
        self.scale = scale
        self.output_directory = output_directory.resolve()
        self.policy_directory = str(self.output_directory / "policies")
        self.output_directory.mkdir(parents=True, exist_ok=True)

    def run_study(self, function, grid, **fixed_settings):
        """Return the results of ``function`` over ``grid`` and all seeds. Exit if any run fails."""
        results = ed.study(
            partial(function, scale=self.scale, **fixed_settings),
            grid,
            seeds=range(self.scale.seed_count),
            folder=self.output_directory / "runs",
        )
        errors = results.error.dropna().unique()
        if len(errors) > 0:
            sys.exit(f"Some runs of {function.__name__} failed. Repeat the command to retry them.\n{errors}")
        return results.drop(columns="error")

    def save_table(self, name, title, table):
        """Write ``<name>.csv``, and print the table."""
        table.to_csv(self.output_directory / f"{name}.csv")
        print_table(title, table)

    def save_figure(self, name, figure):
        """Write ``<name>.png``, and close the figure."""
        figure.savefig(self.output_directory / f"{name}.png", dpi=90)
        plt.close(figure)


def record_episode_statistics(envs):
    """Return ``envs`` in a wrapper whose ``return_queue`` and ``length_queue`` keep every episode."""
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.return_queue = deque()
    envs.length_queue = deque()
    return envs
