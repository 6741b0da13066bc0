import numpy as np
import pandas as pd
import pytest

import ecodrive as ed


def test_summary_is_the_interquartile_mean_over_seeds_with_a_percentile_interval():
    scores = np.array([-90, 0, 1, 2, 3, 6, 7, 500.0])
    results = pd.DataFrame({"kind": "a", "seed": np.repeat(range(8), 2), "score": np.repeat(scores, 2) + [-1, 1] * 8})
    (row,) = ed.summarise(results, "score", ["kind"]).itertuples()
    assert (row.iqm, row.seeds, row.missing) == (3, 8, 0)
    resampled = np.sort(np.random.default_rng(0).choice(scores, (5_000, 8)))[:, 2:6].mean(axis=1)
    assert [row.low, row.high] == pytest.approx(np.quantile(resampled, [0.025, 0.975]))


@pytest.mark.parametrize("failure", [{"energy_kwh": np.nan}, {"finished": False}, {"error": "RuntimeError: diverged"}])
def test_unfinished_row_is_counted_and_leaves_no_mean(failure):
    rows = [{"seed": seed, "energy_kwh": energy_kwh, "finished": True} for seed in range(3) for energy_kwh in (1, 9)]
    rows[-1] |= failure
    (row,) = ed.summarise(pd.DataFrame(rows), "energy_kwh").itertuples()
    assert (row.seeds, row.missing, row.unfinished) == (2, 1, 1)
    assert np.isnan([row.iqm, row.low, row.high]).all()


def test_truck_that_ran_out_of_power_is_unfinished():
    statuses = ["ok", "battery alone", "ran out of power"]
    results = pd.DataFrame({"seed": range(3), "status": statuses, "fuel_g": [9, 0, 1], "gap_to_dp_pct": np.nan})
    assert ed.summarise(results, "fuel_g").missing[0] == 1


def test_failed_run_counts_in_each_group_that_its_settings_match():
    rows = [{"gain": gain, "seed": 0, "controller": name, "score": 1.0} for gain in (1, 2) for name in "ab"]
    rows += [{"gain": gain, "seed": 1, "error": "RuntimeError: diverged"} for gain in (2, 3)]
    summary = ed.summarise(pd.DataFrame(rows), "score", by=["gain", "controller"])
    assert summary.gain.tolist() == [1, 1, 2, 2, 3]
    assert summary.missing.tolist() == [0, 0, 1, 1, 1]


def test_mean_of_finished_is_the_completion_rate():
    results = pd.DataFrame({"seed": [0, 0, 1, 1], "finished": [True, False, True, True]})
    assert ed.summarise(results, "finished").iqm[0] == 0.75


@pytest.mark.parametrize("higher_is_better", [False, True])
def test_unfinished_rows_never_improve_a_statistic(higher_is_better):
    rng = np.random.default_rng(0)
    sign = 1 if higher_is_better else -1
    for unfinished_count in (1, 1, 2, 2, 5, 16):
        complete = pd.DataFrame({"seed": np.repeat(range(8), 2), "score": rng.normal(size=16)})
        incomplete = complete.assign(finished=rng.permutation(16) >= unfinished_count)
        expected = ed.summarise(complete, "score")[["iqm", "low", "high"]]
        summary = ed.summarise(incomplete, "score", higher_is_better=higher_is_better)
        assert (sign * summary[["iqm", "low", "high"]] <= sign * expected + 1e-12).all(axis=None)
        assert np.isfinite(summary.iqm[0]) == (summary.missing[0] <= 2)
