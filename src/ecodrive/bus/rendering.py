"""Draw one frame: a close-up of the road around the bus, above a map of the whole corridor."""

from typing import cast

import numpy as np

from ecodrive.bus.config import Bus
from ecodrive.bus.control_step import compute_net_energy_kwh
from ecodrive.bus.physics.signals import get_signal_phase
from ecodrive.bus.physics.traffic import CAR_LENGTH_M
from ecodrive.bus.scenario import Scenario
from ecodrive.bus.state import BusState

WIDTH_PX = 640
HEIGHT_PX = 160
CLOSE_UP_PX_PER_M = 3.0
BUS_FRONT_X_PX = 150
MAP_MARGIN_PX = 10
PLATFORM_LENGTH_M = 15

PHASE_COLORS = ("#2ca02c", "#f2c500", "#d62728")
ROAD_COLOR = "#555555"
STOP_COLOR = "#9467bd"
CAR_COLOR = "#dddddd"
BUS_COLOR = "#1f77b4"


def render_frame(state: np.void, scenario: Scenario, bus: Bus) -> np.ndarray:
    """Return an RGB image of one env, whose `BusState` record is ``state``."""
    from PIL import Image, ImageDraw  # defers Pillow, which envs need only for rendering

    def to_close_up_x(position_m: float) -> float:
        x_px = BUS_FRONT_X_PX + (position_m - state["position_m"]) * CLOSE_UP_PX_PER_M
        return float(np.clip(x_px, -100, WIDTH_PX + 100))

    def to_map_x(position_m: float) -> float:
        return MAP_MARGIN_PX + (WIDTH_PX - 2 * MAP_MARGIN_PX) * position_m / state["length_m"]

    image = Image.new("RGB", (WIDTH_PX, HEIGHT_PX), "white")
    canvas = ImageDraw.Draw(image)
    canvas.rectangle((0, 70, WIDTH_PX, 100), ROAD_COLOR)
    canvas.line((MAP_MARGIN_PX, 135, WIDTH_PX - MAP_MARGIN_PX, 135), ROAD_COLOR, 2)
    for stop_m in scenario.corridor.stops_m:
        canvas.rectangle((to_close_up_x(stop_m - PLATFORM_LENGTH_M), 102, to_close_up_x(stop_m), 108), STOP_COLOR)
        canvas.rectangle((to_map_x(stop_m) - 2, 138, to_map_x(stop_m) + 2, 144), STOP_COLOR)
    for signal in scenario.signals[:-1]:
        color = PHASE_COLORS[get_signal_phase(signal, state["tick"])]
        line_x = to_close_up_x(signal["position_m"])
        canvas.line((line_x, 55, line_x, 100), color, 3)
        canvas.circle((line_x, 52), 7, color)
        canvas.circle((to_map_x(signal["position_m"]), 127), 4, color)

    leader_rear_m = state["position_m"] + state["gap_m"]
    canvas.rectangle((to_close_up_x(leader_rear_m), 80, to_close_up_x(leader_rear_m + CAR_LENGTH_M), 90), CAR_COLOR)
    canvas.rectangle((to_close_up_x(state["position_m"] - bus.length_m), 77, BUS_FRONT_X_PX, 93), BUS_COLOR)
    canvas.circle((to_map_x(state["position_m"]), 135), 4, BUS_COLOR)

    energy_kwh = compute_net_energy_kwh(cast(BusState, state))
    caption = f"{state['time_s']:.0f} s    {3.6 * state['speed_mps']:.0f} km/h    {energy_kwh:.2f} kWh"
    canvas.text((10, 10), caption, "black")
    return np.asarray(image)
