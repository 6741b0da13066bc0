"""SUMO's additional file for one scenario: the signal programs and the bus stops."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ecodrive.bus.backends.sumo.network import (
    MAIN_LANE_COUNT,
    SIDE_LANE_COUNT,
    find_signal_nodes,
    get_node_positions_m,
    locate_on_edge,
)
from ecodrive.bus.backends.sumo.xml_files import add_element, write_document
from ecodrive.bus.corridor_tables import WARM_UP_S
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.physics.constants import TICK_S, TICKS_PER_S
from ecodrive.bus.scenario import Scenario

PLATFORM_LENGTH_M = 15.0
# The safety layer stops this far short. SUMO's driver must too, or it would reach a finish line before its last dwell.
STOP_CLEARANCE_M = 1e-3
SIDE_ROAD_YELLOW_TICKS = 3 * TICKS_PER_S


def write_additionals(scenario: Scenario, path: Path) -> Path:
    """Write the signal programs and bus stops of ``scenario`` to ``path``, and return ``path``."""
    root = Element("additional")
    for signal, node_index in zip(scenario.signals[:-1], find_signal_nodes(scenario.corridor), strict=True):
        _add_signal_program(root, signal, node_index)
    _add_bus_stops(root, scenario.corridor)
    return write_document(root, path)


def _add_signal_program(root: Element, signal: np.void, node_index: int) -> None:
    # SUMO's clock starts with the warm-up.
    offset_s = (signal["offset_ticks"] + WARM_UP_S * TICKS_PER_S) % signal["cycle_ticks"] * TICK_S
    attributes = {"id": f"n{node_index}", "programID": "run", "type": "static", "offset": offset_s}
    program = add_element(root, "tlLogic", attributes)

    red_ticks = int(signal["cycle_ticks"] - signal["red_start_ticks"])
    side_yellow_ticks = min(SIDE_ROAD_YELLOW_TICKS, red_ticks)
    phases = (
        (int(signal["green_ticks"]), "G", "r"),
        (int(signal["red_start_ticks"] - signal["green_ticks"]), "y", "r"),
        (red_ticks - side_yellow_ticks, "r", "G"),
        (side_yellow_ticks, "r", "y"),
    )
    for tick_count, main_state, side_state in phases:
        if tick_count:
            # SUMO numbers a junction's links clockwise from the north.
            link_states = 2 * (side_state * SIDE_LANE_COUNT + main_state * MAIN_LANE_COUNT)
            add_element(program, "phase", {"duration": tick_count * TICK_S, "state": link_states})


def _add_bus_stops(root: Element, corridor: Corridor) -> None:
    node_positions_m = get_node_positions_m(corridor)
    for index, stop_m in enumerate(corridor.stops_m):
        edge_index, end_m = locate_on_edge(node_positions_m, max(stop_m - STOP_CLEARANCE_M, 0))
        name = corridor.stop_names[index] if corridor.stop_names else f"Stop {index + 1}"
        attributes = {
            "id": f"stop{index}",
            "name": "".join(filter(str.isprintable, name)),
            "lane": f"east{edge_index}_0",
            "startPos": max(end_m - PLATFORM_LENGTH_M, 0),
            "endPos": end_m,
            "friendlyPos": True,
        }
        add_element(root, "busStop", attributes)
