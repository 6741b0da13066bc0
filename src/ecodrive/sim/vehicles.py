"""Choose the vehicle of an evaluation, an export or a plot."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, cast

from ecodrive.core.configs import decode_config, encode_config
from ecodrive.core.controller import Controller, get_controller_spec


@lru_cache(maxsize=16)
def encode_vehicle(vehicle: object) -> str:
    """Return ``vehicle`` as the JSON that `Spec.vehicle` holds."""
    return encode_config(vehicle)


@lru_cache(maxsize=16)
def decode_vehicle(vehicle_type: type, text: str) -> Any:
    """Rebuild a vehicle from `Spec.vehicle`. Equal text gives the same object, whose tables are then cached.

    Raises:
        ValueError: If the text describes another type of vehicle.
    """
    try:
        return decode_config(vehicle_type, text)
    except TypeError as error:
        raise ValueError(f"The controller was not trained on a {vehicle_type.__name__} ({error})") from error


def find_recorded_vehicle[T](vehicle_type: type[T], controllers: Iterable[Controller]) -> T | None:
    """Return the vehicle that the learned ``controllers`` were trained on, or None if none records one.

    Raises:
        ValueError: If they record different vehicles.
    """
    specs = [get_controller_spec(controller) for controller in controllers]
    texts = {spec.vehicle for spec in specs if spec is not None and spec.vehicle is not None}
    vehicles = [decode_vehicle(cast(type, vehicle_type), text) for text in texts]
    if not vehicles:
        return None
    # Compared as values, so that 14000 equals 14000.0.
    parameter_sets = [json.loads(encode_vehicle(vehicle)) for vehicle in vehicles]
    if any(parameters != parameter_sets[0] for parameters in parameter_sets):
        parameter = vehicle_type.__name__.lower()
        raise ValueError(f"The policies were trained on different vehicles; choose one with {parameter}=")
    return vehicles[0]
