"""Turn features of a feed-forward actor into constants."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_float
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.ffn import FFN

FIRST_WEIGHT_NAME = "head.weight0"
FIRST_BIAS_NAME = "head.bias0"


def fold_features(
    spec: Spec, encoder: Encoder, arrays: Mapping[str, np.ndarray], values: Mapping[str, float]
) -> tuple[Spec, dict[str, np.ndarray]]:
    """Return the spec and the actor's weights without the features in ``values``.

    The first layer's bias takes over their contribution: ``b' = b + sum_i x_i W_i``.

    Raises:
        TypeError: If ``encoder`` is not `FFN`.
        ValueError: If a name is not in ``spec``, or a value is not finite.
    """
    if type(encoder) is not FFN:
        raise TypeError(f"Only the features of an FFN policy can be fixed, got {encoder}")
    weight = arrays[FIRST_WEIGHT_NAME]
    bias = arrays[FIRST_BIAS_NAME].copy()
    for name, value in values.items():
        if name not in spec.features:
            raise ValueError(f"The policy has no feature {name}; its features are {', '.join(spec.features)}")
        check_float(name, value)
        column = spec.features.index(name)
        bias += weight[:, column] * (value - spec.centers[column]) / spec.scales[column]

    kept_columns = [column for column, name in enumerate(spec.features) if name not in values]
    reduced_spec = replace(
        spec,
        features=tuple(spec.features[column] for column in kept_columns),
        centers=tuple(spec.centers[column] for column in kept_columns),
        scales=tuple(spec.scales[column] for column in kept_columns),
    )
    return reduced_spec, {**arrays, FIRST_WEIGHT_NAME: weight[:, kept_columns], FIRST_BIAS_NAME: bias}
