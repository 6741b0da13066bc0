import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ecodrive as ed


def draw_score(seed, scale):
    return {"score": scale * np.random.default_rng(seed).random()}


def test_results_do_not_depend_on_the_executor():
    from distributed import Client, LocalCluster

    def run_study(executor):
        return ed.study(draw_score, {"scale": [1, 10]}, executor=executor, progress=False)

    expected = run_study(None)
    assert list(expected.columns) == ["scale", "seed", "score", "error"]
    assert expected.score[4] == 10 * np.random.default_rng(1).random()
    with ThreadPoolExecutor(2) as threads:
        pd.testing.assert_frame_equal(run_study(threads), expected)
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        pd.testing.assert_frame_equal(run_study(client.get_executor()), expected)


def test_exception_or_worker_crash_fails_one_run_and_the_study_resumes(tmp_path):
    marker_path = str(tmp_path / "repaired")

    def run(seed):
        if seed == 1 and not os.path.exists(marker_path):
            os._exit(1)
        if seed == 2 and not os.path.exists(marker_path):
            raise RuntimeError("bad seed")
        return {"process_id": os.getpid()}

    with pytest.warns(UserWarning, match="failed"):
        first = ed.study(run, seeds=range(5), folder=tmp_path, progress=False)
    assert first.error.notna().tolist() == [False, True, True, False, False]
    assert "bad seed" in first.error[2]
    (tmp_path / "repaired").touch()
    second = ed.study(run, seeds=range(5), folder=tmp_path, progress=False)
    assert second.error.isna().all()
    assert second.process_id[[0, 3, 4]].tolist() == first.process_id[[0, 3, 4]].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"seed": [1]}}, "'seed'"),
        ({"grid": {"scale": "ab"}}, r"grid\['scale'\]"),
        ({"grid": {"scale": 2}}, r"grid\['scale'\]"),
        ({"grid": {"scale": []}}, r"grid\['scale'\]"),
        ({"seeds": []}, "seeds"),
    ],
)
def test_invalid_argument_raises_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        ed.study(draw_score, **arguments)
