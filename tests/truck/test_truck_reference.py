"""``docs/reference/truck.md`` lists exactly what the code provides."""

import re
from pathlib import Path

import ecodrive as ed
from ecodrive.truck.features import make_built_in_features

REFERENCE_PATH = Path(__file__).parents[2] / "docs" / "reference" / "truck.md"
CYCLE = ed.truck.Cycle([10, 11, 12])


def read_table_names(*headings):
    """Return the names in the first column of the tables under these headings."""
    sections = dict(section.split("\n", 1) for section in REFERENCE_PATH.read_text(encoding="utf-8").split("\n## "))
    return [name for heading in headings for name in re.findall(r"^\| `(\w+)` \|", sections[heading], re.MULTILINE)]


def test_reference_lists_every_feature():
    assert sorted(read_table_names("Features", "Preview")) == sorted(make_built_in_features(ed.truck.Truck()))


def test_reference_lists_every_quantity():
    quantities = ed.truck.TruckVectorEnv(cycles=[CYCLE]).quantities
    documented_names = read_table_names("State", "Preview", "Step outputs", "Other quantities", "Internal quantities")
    assert sorted(documented_names) == sorted(vars(quantities))


def test_reference_lists_every_trace_column():
    trace = ed.truck.trace(ed.truck.ECMS(), CYCLE)
    assert read_table_names("State", "Step outputs", "Trace columns") == list(trace.columns)


def test_reference_lists_every_result_column():
    results = ed.truck.evaluate({"ecms": ed.truck.ECMS()}, [CYCLE])
    assert read_table_names("Result columns") == list(results.columns)
