import os
from pathlib import Path

import matplotlib
import pytest
import torch

matplotlib.use("Agg")
torch.set_num_threads(1)

METRES_PER_DEGREE = 111_195


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(os.environ.get("ECODRIVE_DATA", ""))
    if not (directory / "cycles").is_dir():
        pytest.skip("set ECODRIVE_DATA to the public data directory to run this test")
    return directory


@pytest.fixture
def feed(tmp_path):
    """A synthetic GTFS feed: 1,000 m out along the equator and back, with wrong distances and times past midnight."""
    stop_names = {0: "Depot", 400: "<b>A & B</b>", 1_000: "Far"}
    stop_rows = [f"{position},{name},0.00003,{position / METRES_PER_DEGREE}" for position, name in stop_names.items()]
    stop_time_rows = [
        f"{trip_id},25:00:00,25:00:00,{position},{5 * index},99"
        for trip_id in "ab"
        for index, position in enumerate((0, 400, 1_000, 400, 0))
    ]
    tables = {
        "agency": ["agency_id,agency_name,agency_url,agency_timezone", "1,Test,https://example.org,UTC"],
        "routes": ["route_id,route_short_name,route_long_name,route_type", "r1,07,Loop,3"],
        "trips": ["route_id,service_id,trip_id,direction_id,shape_id", "r1,d,a,0,s", "r1,d,b,0,s", "r1,d,short,0,s"],
        "stops": ["stop_id,stop_name,stop_lat,stop_lon", *stop_rows],
        "shapes": [
            "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence",
            "s,0,0,1",
            "s,0,0,10",
            f"s,0,{1_000 / METRES_PER_DEGREE},2",
        ],
        "stop_times": [
            "trip_id,arrival_time,departure_time,stop_id,stop_sequence,shape_dist_traveled",
            "short,,,0,1,",
            "short,,,400,2,",
            *stop_time_rows,
        ],
    }
    feed_directory = tmp_path / "feed"
    feed_directory.mkdir()
    for name, rows in tables.items():
        (feed_directory / f"{name}.txt").write_text("\n".join(rows) + "\n")
    return feed_directory
