"""The SUMO network of a corridor.

The main road runs along x, with three lanes in each direction. Each signal is an intersection with a side road of
two lanes in each direction. Junctions have no length, so SUMO's positions equal the corridor's. Positions are
measured along the road surface, so on a grade a metre of road covers less than a metre of x.
"""

import subprocess
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ecodrive.bus.backends.sumo.xml_files import Attributes, add_element, write_document
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.physics.traffic import RUN_OUT_M
from ecodrive.core.extras import import_extra

# The road starts this far before position 0, so that the whole bus fits on it.
LEAD_IN_M = 45.0
SIDE_ROAD_LENGTH_M = 150.0
SIDE_ROAD_SPEED_MPS = 11.0
JUNCTION_HALF_WIDTH_M = 10.0
MAIN_LANE_COUNT = 3
SIDE_LANE_COUNT = 2
OPPOSITE_SIDES = {"north": "south", "south": "north"}


def get_node_positions_m(corridor: Corridor) -> np.ndarray:
    """Return the positions of the main road's nodes. Edge ``east<i>`` runs from node ``n<i>`` to the next."""
    limit_changes_m = [start_m for start_m, _ in corridor.speed_limits]
    signals_m = [signal.position_m for signal in corridor.signals]
    return np.unique([-LEAD_IN_M, *limit_changes_m, *signals_m, corridor.length_m + RUN_OUT_M])


def find_signal_nodes(corridor: Corridor) -> np.ndarray:
    """Return the node index of each signal."""
    return np.searchsorted(get_node_positions_m(corridor), [signal.position_m for signal in corridor.signals])


def locate_on_edge(node_positions_m: np.ndarray, position_m: float) -> tuple[int, float]:
    """Return the index of the edge that contains ``position_m``, and the position along that edge."""
    edge_index = int(np.searchsorted(node_positions_m, position_m)) - 1
    return edge_index, position_m - node_positions_m[edge_index]


@lru_cache(maxsize=64)
def build_network(corridor: Corridor) -> bytes:
    """Run netconvert, and return the content of the network file.

    Raises:
        RuntimeError: If netconvert fails.
    """
    nodes = Element("nodes")
    edges = Element("edges")
    connections = Element("connections")
    _add_main_road(corridor, nodes, edges, connections)
    _add_side_roads(corridor, nodes, edges, connections)

    netconvert_path = Path(import_extra("sumo", "sumo").SUMO_HOME, "bin", "netconvert")
    with tempfile.TemporaryDirectory(prefix="ecodrive-") as directory:
        network_path = Path(directory, "corridor.net.xml")
        options: Attributes = {
            "node-files": write_document(nodes, Path(directory, "corridor.nod.xml")),
            "edge-files": write_document(edges, Path(directory, "corridor.edg.xml")),
            "connection-files": write_document(connections, Path(directory, "corridor.con.xml")),
            "no-internal-links": "true",
            "no-turnarounds": "true",
            "precision": 4,
            "xml-validation": "never",
            "output-file": network_path,
        }
        command = [str(netconvert_path), *format_options(options)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise RuntimeError(f"netconvert could not build {corridor}: {result.stderr}")
        return network_path.read_bytes()


def format_options(options: Attributes) -> list[str]:
    """Return the command-line arguments ``--name value`` of a SUMO program."""
    return [argument for name, value in options.items() for argument in (f"--{name}", str(value))]


def _compute_road_profile(corridor: Corridor) -> dict[float, tuple[float, float]]:
    """Return the ``(x, z)`` coordinates of each node and each change of grade, by position in ascending order."""
    positions_m = np.union1d(get_node_positions_m(corridor), [start_m for start_m, _ in corridor.grades])
    # The lead-in continues the first grade.
    angles = np.arctan(corridor.grade_at(np.maximum(positions_m[:-1], 0)))
    lengths_m = np.diff(positions_m)
    x_m = np.cumsum([positions_m[0], *(lengths_m * np.cos(angles))])
    z_m = np.cumsum([0, *(lengths_m * np.sin(angles))])
    return {position_m: (x, z) for position_m, x, z in zip(positions_m.tolist(), x_m, z_m, strict=True)}


def _format_shape(points: Iterable[tuple[float, float, float]]) -> str:
    return " ".join(f"{x:.4f},{y:.4f},{z:.4f}" for x, y, z in points)


def _add_main_road(corridor: Corridor, nodes: Element, edges: Element, connections: Element) -> None:
    positions_m = get_node_positions_m(corridor)
    signal_nodes = find_signal_nodes(corridor)
    profile = _compute_road_profile(corridor)
    for index, position_m in enumerate(positions_m):
        x_m, z_m = profile[position_m]
        attributes = {
            "id": f"n{index}",
            "x": x_m,
            "y": 0,
            "z": z_m,
            "type": "traffic_light" if index in signal_nodes else "priority",
            # A junction with an area would shorten the lanes' shapes, and thereby steepen their slopes.
            "shape": _format_shape([(x_m, -JUNCTION_HALF_WIDTH_M, z_m), (x_m, JUNCTION_HALF_WIDTH_M, z_m)]),
        }
        add_element(nodes, "node", attributes)
    for index, (start_m, end_m) in enumerate(pairwise(positions_m)):
        limit_mps = float(corridor.limit_at(max(start_m, 0)))
        road = {"numLanes": MAIN_LANE_COUNT, "speed": limit_mps, "length": end_m - start_m}
        points = [(x_m, 0.0, z_m) for position_m, (x_m, z_m) in profile.items() if start_m <= position_m <= end_m]
        eastbound = {"id": f"east{index}", "from": f"n{index}", "to": f"n{index + 1}", "shape": _format_shape(points)}
        westbound = {"id": f"west{index}", "from": f"n{index + 1}", "to": f"n{index}"}
        add_element(edges, "edge", eastbound | road)
        add_element(edges, "edge", westbound | road | {"shape": _format_shape(reversed(points))})
        if index > 0:
            _connect_lanes(connections, f"east{index - 1}", f"east{index}", MAIN_LANE_COUNT)
            _connect_lanes(connections, f"west{index}", f"west{index - 1}", MAIN_LANE_COUNT)


def _add_side_roads(corridor: Corridor, nodes: Element, edges: Element, connections: Element) -> None:
    road = {"numLanes": SIDE_LANE_COUNT, "speed": SIDE_ROAD_SPEED_MPS}
    profile = _compute_road_profile(corridor)
    for signal, index in zip(corridor.signals, find_signal_nodes(corridor), strict=True):
        x_m, z_m = profile[signal.position_m]
        for side, y_m in (("north", SIDE_ROAD_LENGTH_M), ("south", -SIDE_ROAD_LENGTH_M)):
            side_node = f"{side}{index}"
            add_element(nodes, "node", {"id": side_node, "x": x_m, "y": y_m, "z": z_m})
            add_element(edges, "edge", {"id": f"from_{side_node}", "from": side_node, "to": f"n{index}"} | road)
            add_element(edges, "edge", {"id": f"to_{side_node}", "from": f"n{index}", "to": side_node} | road)
            _connect_lanes(connections, f"from_{side_node}", f"to_{OPPOSITE_SIDES[side]}{index}", SIDE_LANE_COUNT)


def _connect_lanes(connections: Element, from_edge: str, to_edge: str, lane_count: int) -> None:
    for lane in range(lane_count):
        add_element(connections, "connection", {"from": from_edge, "to": to_edge, "fromLane": lane, "toLane": lane})
