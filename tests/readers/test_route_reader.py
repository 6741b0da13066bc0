"""Routes by distance, GPX tracks, and grade from elevation. Terrain and noise are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, signal

from ecodrive.truck import Cycle

METRES_PER_DEGREE = 111_195
ROAD_M = np.arange(30_001.0)


def compute_climb_m(trip):
    return np.trapezoid(trip.grade.clip(min=0) * trip.speed)


def make_terrain_m(name, rng):
    if name == "rolling":
        return 10 * np.sin(2 * np.pi * ROAD_M / 2_000)
    if name == "two scales":
        return 30 * np.sin(ROAD_M / 1_500) + 6 * np.sin(ROAD_M / 230)
    grade = ndimage.gaussian_filter1d(rng.normal(size=len(ROAD_M)), 250)
    return np.cumsum(0.025 * grade / grade.std())


def make_noise_m(rng, count, deviation_m, correlation_samples):
    """Return first-order autoregressive noise, which is white if ``correlation_samples`` is 0."""
    correlation = np.exp(-1 / correlation_samples) if correlation_samples else 0
    return signal.lfilter([deviation_m * np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=count))


def write_gpx(path, north_m, east_m, elevation_m, seconds=None, tags=("<trk><trkseg>", "trkpt", "</trkseg></trk>")):
    opening, point_tag, closing = tags
    points = []
    for index in range(len(north_m)):
        latitude = 60 + north_m[index] / METRES_PER_DEGREE
        longitude = 25 + east_m[index] / (METRES_PER_DEGREE * np.cos(np.radians(latitude)))
        content = f"<ele>{elevation_m[index]:.0f}</ele>"
        if seconds is not None:
            content += f"<time>{pd.Timestamp(int(seconds[index]) + 1_700_000_000, unit='s').isoformat()}Z</time>"
        points.append(f'<{point_tag} lat="{latitude:.7f}" lon="{longitude:.7f}">{content}</{point_tag}>')
    namespace = "http://www.topografix.com/GPX/1/1"
    path.write_text(f'<gpx version="1.1" xmlns="{namespace}">{opening}{"".join(points)}{closing}</gpx>')
    return path


@pytest.mark.parametrize("terrain", ["rolling", "two scales", "random"])
@pytest.mark.parametrize("spacing_m", [1, 20])
@pytest.mark.parametrize(("deviation_m", "correlation_m"), [(0, 0), (3, 0), (1.5, 50), (2, 200)])
def test_noisy_elevation_gives_the_climb_within_10_percent(terrain, spacing_m, deviation_m, correlation_m):
    for seed in range(2):
        rng = np.random.default_rng(seed)
        true_m = make_terrain_m(terrain, rng)
        noise_m = make_noise_m(rng, len(ROAD_M[::spacing_m]), deviation_m, correlation_m / spacing_m)
        columns = {"distance_m": ROAD_M[::spacing_m], "elevation_m": (true_m[::spacing_m] + noise_m).round()}
        trip = Cycle.read(pd.DataFrame(columns).assign(speed_limit_kmh=80))
        assert compute_climb_m(trip) == pytest.approx(np.diff(true_m).clip(min=0).sum(), rel=0.1)


def test_elevation_by_time_gives_grade_through_stops_and_outliers():
    speed_mps = 10 * np.sin(np.arange(900) / 30).clip(min=0)
    elevation_m = 400 + 0.05 * (np.cumsum(speed_mps) - speed_mps / 2)
    elevation_m[230] = 0
    trip = Cycle.read(pd.DataFrame({"time_s": range(900), "speed_mps": speed_mps, "Altitude (m)": elevation_m}))
    assert trip.grade == pytest.approx([0.05] * 900, abs=0.004)
    assert "grade estimated from 'Altitude (m)'" in trip.repairs


def test_sparse_route_keeps_its_limits_stops_and_climb(tmp_path):
    (tmp_path / "route.csv").write_text(
        "Distance (km),Speed limit (km/h),Elevation (m),Stop (s)\n0,54,100,\n2,90,160,\n3,,120,30\n7,90,200,\n"
    )
    trip = Cycle.read(tmp_path / "route.csv")
    distance_m = np.cumsum(trip.speed)
    assert trip.distance_m == pytest.approx(7_000, abs=25)
    assert trip.speed[distance_m < 1_990] == pytest.approx(15)
    assert np.abs(np.diff(trip.speed)).max() <= 0.8 + 1e-6
    assert distance_m[trip.speed == 0] == pytest.approx([3_000] * 30, abs=10)
    assert compute_climb_m(trip) == pytest.approx(140, rel=0.02)
    assert Cycle.read(tmp_path / "route.csv", target_speed_mps=20).speed.max() == pytest.approx(20)


@pytest.mark.parametrize(
    "header", ["<s>,<v>,<grad>,<stop>", "s [m],v [km/h],grad [%],stop [s]", "s,v,grad,stop\nc [m],[km/h],[%],[s]"]
)
def test_vecto_header_forms_give_the_same_route(tmp_path, header):
    (tmp_path / "route.vdri").write_text(f"{header}\n0,0,1,1\n# leaving\n1,30,1,0\n500,0,1,1\n")
    trip = Cycle.read(tmp_path / "route.vdri")
    assert trip.distance_m == pytest.approx(500, abs=0.5)
    assert trip.speed.max() == pytest.approx(30 / 3.6)
    assert set(trip.grade) == {0.01}


def test_published_vecto_route_has_its_length_and_stops(data_directory):
    trip = Cycle.read(data_directory / "as-published" / "Long_Haul.vdri")
    assert trip.distance_m == pytest.approx(108_191, abs=5)
    assert trip.speed.max() == pytest.approx(85 / 3.6)
    assert (trip.speed == 0).sum() == pytest.approx(244, abs=6)


@pytest.mark.parametrize(
    ("distances_m", "message"), [([0, 20, 10], "row 2: the distance decreases"), ([0, 1, 1e12], "5,000 km")]
)
def test_invalid_distance_raises_value_error(distances_m, message):
    with pytest.raises(ValueError, match=message):
        Cycle.read(pd.DataFrame({"distance_m": distances_m, "speed_kmh": 50}))


@pytest.mark.parametrize("interval_s", [1, 5])
def test_timed_gpx_track_gives_speed_and_climb(tmp_path, interval_s):
    rng = np.random.default_rng(0)
    seconds = np.arange(0, 1_200, interval_s)
    distance_m = np.cumsum((10 + 12 * np.sin(np.arange(1_200) / 60)).clip(min=0))[seconds]
    true_m = 10 * np.sin(2 * np.pi * distance_m / 2_000)
    noise_m = rng.normal(0, 1.5, (3, len(seconds)))
    north_m = distance_m + noise_m[0]
    north_m[100] += 5_000
    trip = Cycle.read(write_gpx(tmp_path / "track.gpx", north_m, noise_m[1], true_m + noise_m[2], seconds))
    assert trip.distance_m == pytest.approx(np.ptp(distance_m), rel=0.02)
    assert compute_climb_m(trip) == pytest.approx(np.diff(true_m).clip(min=0).sum(), rel=0.1)
    assert "position outlier: 1 rows, the first is row 100" in trip.repairs


@pytest.mark.parametrize("tags", [("<trk><trkseg>", "trkpt", "</trkseg></trk>"), ("<rte>", "rtept", "</rte>")])
def test_gpx_without_times_is_driven_at_the_target_speed(tmp_path, tags):
    rng = np.random.default_rng(0)
    distance_m = ROAD_M[:6_001]
    true_m = 10 * np.sin(2 * np.pi * distance_m / 2_000)
    noise_m = rng.normal(0, 2, (3, len(distance_m)))
    path = write_gpx(tmp_path / "route.gpx", noise_m[0], distance_m + noise_m[1], true_m + noise_m[2], tags=tags)
    with pytest.raises(ValueError, match="target_speed_mps="):
        Cycle.read(path)
    trip = Cycle.read(path, target_speed_mps=20)
    assert trip.speed == pytest.approx([20] * len(trip.speed))
    assert trip.distance_m == pytest.approx(6_000, rel=0.02)
    assert compute_climb_m(trip) == pytest.approx(60, rel=0.1)


@pytest.mark.parametrize(
    ("text", "message"), [("<gpx", "not a valid GPX"), ('<gpx><wpt lat="1" lon="2"/></gpx>', "no track points")]
)
def test_gpx_without_a_track_raises_value_error(tmp_path, text, message):
    (tmp_path / "route.gpx").write_text(text)
    with pytest.raises(ValueError, match=message):
        Cycle.read(tmp_path / "route.gpx")
