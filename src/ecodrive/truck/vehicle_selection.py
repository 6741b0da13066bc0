"""Choose the truck of an evaluation, an export or a plot when the caller passes none."""

from collections.abc import Collection, Iterable
from math import isclose

import pandas as pd

from ecodrive.core.configs import encode_config
from ecodrive.core.controller import Controller, get_controller_spec
from ecodrive.core.spec import Spec
from ecodrive.sim.vehicles import decode_vehicle, find_recorded_vehicle
from ecodrive.truck.components import Engine
from ecodrive.truck.config import Truck, get_default_truck
from ecodrive.truck.features import make_built_in_features

# The key of ``DataFrame.attrs`` under which a trace holds its truck, as JSON.
VEHICLE_ATTRIBUTE = "vehicle"


def select_truck(truck: Truck | None, controllers: Collection[Controller]) -> Truck:
    """Return ``truck`` if given, or else the truck that the policies record, or else the default truck.

    Raises:
        ValueError: If the policies record different trucks, or one that records none was trained on another engine.
    """
    if truck is not None:
        return truck
    selected_truck = find_recorded_vehicle(Truck, controllers) or get_default_truck()
    for controller in controllers:
        spec = get_controller_spec(controller)
        if spec is not None and spec.vehicle is None:
            _check_engine_scaling(spec, selected_truck)
    return selected_truck


def select_engine(truck: Truck | None, traces: Iterable[pd.DataFrame]) -> Engine:
    """Return the engine of ``truck`` if given, or else the engine that the traces record, or else the default one.

    Raises:
        ValueError: If the traces record different engines.
    """
    if truck is not None:
        return truck.engine
    encoded_trucks = {trace.attrs[VEHICLE_ATTRIBUTE] for trace in traces if VEHICLE_ATTRIBUTE in trace.attrs}
    engines = [decode_vehicle(Truck, encoded_truck).engine for encoded_truck in encoded_trucks]
    if len({encode_config(engine) for engine in engines}) > 1:
        raise ValueError(f"The traces come from different engines, {engines}; choose the map to draw with truck=")
    return engines[0] if engines else get_default_truck().engine


def _check_engine_scaling(spec: Spec, truck: Truck) -> None:
    """Raise ValueError if ``spec`` has the built-in feature scaling of another engine than that of ``truck``."""
    built_in_features = make_built_in_features(truck)
    for name, center, scale in zip(spec.features, spec.centers, spec.scales, strict=True):
        expected = built_in_features.get(name)
        if expected is None or isclose(center, expected.center, rel_tol=1e-6):
            continue
        # A user may have rescaled the feature. Only a built-in scaling keeps the ratio of center to scale and has a
        # center that is not a round number.
        if isclose(center / scale, expected.center / expected.scale) and center != round(center, 3):
            raise ValueError(
                f"The policy records no vehicle, and its feature scaling belongs to another engine: {name} is "
                f"centered on {center:.1f}, not {expected.center:.1f}. Pass the truck that it was trained on as truck="
            )
