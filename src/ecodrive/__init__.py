"""Train and honestly evaluate controllers that save energy in heavy vehicles."""

import gymnasium

from ecodrive.core.lazy import attach_exports

__version__ = "0.1.0"


__getattr__, __dir__, __all__ = attach_exports(__name__)

gymnasium.register(
    "ecodrive/Truck-v0", "ecodrive.truck.env:TruckEnv", vector_entry_point="ecodrive.truck.env:TruckVectorEnv"
)
gymnasium.register("ecodrive/Bus-v0", "ecodrive.bus.env:BusEnv", vector_entry_point="ecodrive.bus.env:BusVectorEnv")
