"""SUMO's route file for one scenario: the bus and the cars in its direction.

Oncoming and crossing cars are omitted. With no turns and fixed-time signals, they could not affect the bus.
"""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from ecodrive.bus.backends.sumo.network import (
    MAIN_LANE_COUNT,
    get_node_positions_m,
    locate_on_edge,
)
from ecodrive.bus.backends.sumo.xml_files import Attributes, add_element, write_document
from ecodrive.bus.config import Bus, compute_loaded_mass_kg
from ecodrive.bus.corridor_tables import WARM_UP_S
from ecodrive.bus.physics.car_following import CarFollowingParams
from ecodrive.bus.physics.constants import HEADWAY_S, MIN_GAP_M, TICK_S
from ecodrive.bus.scenario import Scenario, draw_cars

BUS_ID = "bus"
GLOSA_RANGE_M = 300


class SumoDriver(NamedTuple):
    """The settings of SUMO's own Krauss model. ``glosa`` adds its green light optimal speed advisory device."""

    params: CarFollowingParams
    glosa: bool


class _Departure(NamedTuple):
    tick: int
    lane_index: int
    position_m: float


# Its lane index sorts the bus before any car that departs in the same tick.
_BUS_DEPARTURE = _Departure(tick=0, lane_index=-1, position_m=0.0)


def write_routes(scenario: Scenario, bus: Bus, driver: SumoDriver | None, path: Path) -> Path:
    """Write the vehicles of ``scenario`` to ``path``, and return ``path``. Without a driver, actions drive the bus."""
    root = Element("routes")
    add_element(root, "vType", {"id": "car", "speedDev": 0})
    _add_bus_type(root, scenario, bus, driver)
    _add_eastbound_vehicles(root, scenario, has_sumo_driver=driver is not None)
    return write_document(root, path)


def _build_controlled_bus_params(bus: Bus) -> CarFollowingParams:
    """Return the parameters of a bus that the actions drive. They decide only which gaps the cars merge into."""
    return CarFollowingParams(
        acceleration_mps2=bus.max_acceleration_mps2,
        braking_mps2=bus.service_braking_mps2,
        headway_s=HEADWAY_S,
        min_gap_m=MIN_GAP_M,
        speed_factor=1.0,
        sigma=0.0,
    )


def _add_bus_type(root: Element, scenario: Scenario, bus: Bus, driver: SumoDriver | None) -> None:
    params = driver.params if driver else _build_controlled_bus_params(bus)
    attributes: Attributes = {
        "id": BUS_ID,
        "vClass": "bus",
        "length": bus.length_m,
        "speedDev": 0,
        "maxSpeed": 40,
        "emissionClass": "Energy/unknown",
        "mass": compute_loaded_mass_kg(bus, scenario.passengers),
        "accel": min(params.acceleration_mps2, bus.max_acceleration_mps2),
        "decel": params.braking_mps2,
        # Only the safety layer brakes harder. This also overrules SUMO's tls.yellow.min-decel of 3 m/s².
        "emergencyDecel": params.braking_mps2,
        "sigma": params.sigma,
        "tau": params.headway_s,
        "minGap": params.min_gap_m,
        "speedFactor": params.speed_factor,
    }
    bus_type = add_element(root, "vType", attributes)

    generic_parameters: Attributes = {
        "frontSurfaceArea": bus.frontal_area_m2,
        "airDragCoefficient": bus.drag_coefficient,
        "rollDragCoefficient": bus.rolling_resistance,
        "propulsionEfficiency": bus.drive_efficiency,
        "recuperationEfficiency": bus.regen_efficiency,
        "constantPowerIntake": scenario.auxiliary_kw * 1e3,
        "rotatingMass": 0,
    }
    if driver and driver.glosa:
        generic_parameters["has.glosa.device"] = True
        generic_parameters["device.glosa.range"] = GLOSA_RANGE_M
        generic_parameters["device.glosa.max-speedfactor"] = 1
    for key, value in generic_parameters.items():
        add_element(bus_type, "param", {"key": key, "value": value})


def _add_eastbound_vehicles(root: Element, scenario: Scenario, has_sumo_driver: bool) -> None:
    node_positions_m = get_node_positions_m(scenario.corridor)
    edges = [f"east{index}" for index in range(len(node_positions_m) - 1)]
    for index in range(len(edges)):
        add_element(root, "route", {"id": f"from{index}", "edges": " ".join(edges[index:])})

    for index, departure in enumerate(_list_departures(scenario)):
        edge_index, edge_position_m = locate_on_edge(node_positions_m, departure.position_m)
        start: Attributes = {
            "route": f"from{edge_index}",
            "depart": WARM_UP_S + departure.tick * TICK_S,
            "departPos": edge_position_m,
        }
        if departure != _BUS_DEPARTURE:
            start["departLane"] = departure.lane_index
            start["departSpeed"] = 0 if departure.position_m else "max"
            add_element(root, "vehicle", {"id": f"car{index}", "type": "car"} | start)
            continue
        vehicle = add_element(
            root, "vehicle", {"id": BUS_ID, "type": BUS_ID, "departLane": 0, "departSpeed": 0} | start
        )
        if has_sumo_driver:
            # These stops make SUMO's driver brake. The dwell itself is commanded, as it is for a policy.
            for stop_index in range(len(scenario.corridor.stops_m)):
                add_element(vehicle, "stop", {"busStop": f"stop{stop_index}", "duration": TICK_S})


def _list_departures(scenario: Scenario) -> list[_Departure]:
    """Return the eastbound departures in order. Lane 0 has the scenario's cars, and the other lanes new draws."""
    rng = np.random.default_rng(scenario.seed)
    lanes = [scenario.cars] + [draw_cars(scenario.corridor, rng) for _ in range(MAIN_LANE_COUNT - 1)]
    departures = [
        _Departure(int(car["departure_tick"]), lane_index, car["position_m"])
        for lane_index, cars in enumerate(lanes)
        for car in cars[:-1]
    ]
    return sorted([*departures, _BUS_DEPARTURE])
