"""The reference page lists exactly the features, quantities and columns that exist."""

import re
from pathlib import Path

import pytest

import ecodrive as ed
from ecodrive.bus import BusVectorEnv, Corridor, Krauss
from ecodrive.bus.features import BUILT_IN_FEATURES

PAGE = (Path(__file__).parents[2] / "docs" / "reference" / "bus.md").read_text("utf-8")
CORRIDOR = Corridor(400, [100, 300])


def read_table_rows(heading):
    """Return the remaining cells of each table row under a second-level heading, by the name in its first cell."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `([\w.]+)` \|(.*)\|$", section, re.MULTILINE)
    return {name: [cell.strip() for cell in cells.split("|")] for name, cells in rows}


@pytest.fixture(scope="module")
def logs():
    return ed.bus.synthetic_logs(3, corridor=CORRIDOR)


def test_every_feature_is_listed_with_its_scaling_and_sets():
    rows = read_table_rows("Features")
    assert set(rows) == set(BUILT_IN_FEATURES)
    for name, (_, _, center, scale, sets) in rows.items():
        assert float(center) == BUILT_IN_FEATURES[name].center
        assert float(scale) == BUILT_IN_FEATURES[name].scale
        assert ("default" in sets) == (name in ed.bus.DEFAULT_FEATURES)
        assert ("paper" in sets) == (name in ed.bus.PAPER_FEATURES)


def test_every_quantity_is_listed():
    envs = BusVectorEnv()
    internal_names = set(envs.simulator.hidden_fields)
    assert set(read_table_rows("Quantities")) == set(envs.state.dtype.names) - internal_names
    assert set(read_table_rows("Internal quantities")) == internal_names


def test_every_evaluation_column_is_listed_in_order():
    results = ed.bus.evaluate({"krauss": Krauss()}, 2, corridor=CORRIDOR)
    assert list(read_table_rows("Evaluation columns")) == list(results)
    assert list(read_table_rows("Comparison columns")) == list(ed.bus.compare(results, "krauss"))
    assert list(read_table_rows("Trace columns")) == list(ed.bus.trace(Krauss(), corridor=CORRIDOR))


def test_every_closed_loop_column_is_listed_in_order(logs):
    results = ed.bus.evaluate_on_logs({}, logs, ed.bus.Bus())
    assert list(read_table_rows("Closed-loop columns")) == list(results)
    assert list(read_table_rows("Closed-loop summary columns")) == list(ed.bus.summarise_on_logs(results))


def test_every_analysis_column_is_listed_in_order(logs):
    analysis = ed.bus.analyse(logs)
    tables = {name: getattr(analysis, name) for name in ("rows", "places", "segments", "profile")}
    tables["costliest"] = analysis.costliest()
    expected_names = [f"{name}.{column}" for name, table in tables.items() for column in table]
    assert list(read_table_rows("Log analysis")) == expected_names
