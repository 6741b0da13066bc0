"""Export a truck policy with the engine's set points as its output."""

from functools import partial
from typing import Any

import numpy as np

from ecodrive.core.controller import ExportablePolicy
from ecodrive.core.serialization import PathLike
from ecodrive.truck.config import Truck
from ecodrive.truck.powertrain.params import GeneratorSetParams, build_powertrain, get_params
from ecodrive.truck.powertrain.series_hybrid import ENGINE_OFF_THRESHOLD
from ecodrive.truck.vehicle_selection import select_truck

# A torch tensor. This package does not import torch, so it uses only the tensor's own methods.
type Tensor = Any


def export_onnx(policy: ExportablePolicy, path: PathLike, truck: Truck | None = None) -> None:
    """Write one decision of ``policy`` as an ONNX graph, as `ecodrive.export_onnx` does.

    The output ``action`` holds the engine's speed in rpm and its torque in Nm. Both are 0 for engine off.

    Args:
        policy: A policy trained on the truck env.
        path: The file to write.
        truck: The vehicle whose speed and torque limits apply. The default is the one that the policy was trained on.

    Raises:
        ValueError: If ``truck`` is None, and the policy records no vehicle but was trained on another engine.
    """
    params = get_params(build_powertrain(select_truck(truck, [policy])))
    policy.export_onnx(path, partial(_convert_to_set_points, params=params))


def _convert_to_set_points(actions: Tensor, params: GeneratorSetParams) -> Tensor:
    """Map rows of actions to rows of (rpm, Nm), as `decode_action` and the torque map do in the simulator."""
    is_running = actions[:, :1] > ENGINE_OFF_THRESHOLD
    speed = actions[:, :1].clamp(0, 1)
    load = (actions[:, 1:] + 1) / 2

    # Linear interpolation as a product with triangular basis functions, so that the graph needs no indexing.
    torque_limits_nm = actions.new_tensor(params.torque_map_nm[:, [0, -1]].astype(np.float32).tolist())
    speed_count = len(params.torque_map_nm)
    weights = (1 - (speed * (speed_count - 1) - actions.new_tensor(range(speed_count))).abs()).clamp(min=0)
    min_torque_nm, max_torque_nm = (weights @ torque_limits_nm).chunk(2, 1)

    speed_rpm = float(params.idle_rpm) + float(params.max_rpm - params.idle_rpm) * speed
    torque_nm = min_torque_nm + load * (max_torque_nm - min_torque_nm)
    set_points = speed_rpm * actions.new_tensor([1, 0]) + torque_nm * actions.new_tensor([0, 1])
    return set_points * is_running
