"""The interface between `train` and a learning algorithm."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
from gymnasium.vector import VectorEnv

from ecodrive.core.controller import ActionFunction, Controller
from ecodrive.core.spec import Spec
from ecodrive.rl.buffers.sequence import SequenceReplay

type StateDict = dict[str, Any]
type Metrics = Mapping[str, Any] | np.ndarray | None


@runtime_checkable
class Agent(Protocol):
    """A learner that `train` can run. Any class with these members is one.

    With ``checkpoint=``, the agent also needs ``state_dict()`` and ``load_state_dict(state)``. The state may nest
    dicts, lists, tuples, tensors, arrays, numbers and strings, as those of torch modules and optimizers do.

    `train` also uses these attributes if they exist:

    | Attribute | Use |
    |---|---|
    | ``rng`` | A NumPy generator from which the seed of the env is drawn |
    | ``context`` | If it is above 1, the default ``updates_per_step`` is divided by 4 |
    | ``replay`` | Keeps the buffer from one call of `train` to the next |
    | ``updates`` | The number of updates so far, for the result's ``updates`` column |
    | ``planned_updates`` | Set to the number of updates that the call will make |
    | ``metric_names`` | The columns of the array that ``update`` returns |
    | ``to(device)`` | Called for ``device=`` |
    | ``get_config()`` | Settings, as JSON values, that a checkpoint must match |

    Attributes:
        spec: The features and actions that the agent was built for: ``Spec.of(env)``.
    """

    spec: Spec

    @property
    def policy(self) -> Controller:
        """The controller to evaluate, without exploration."""

    def start_exploration(self, envs: VectorEnv) -> ActionFunction:
        """Return the function that chooses actions in ``envs`` while training, in the env's units.

        If it has state of its own, give it ``state_dict`` and ``load_state_dict`` methods too.
        """

    def update(self, replay: SequenceReplay, count: int = 1) -> Metrics:
        """Make ``count`` gradient updates on batches from ``replay``, whose actions are normalized to [-1, 1].

        Returns:
            A mapping from metric names to a number, or to one number per update. `train` logs their means.
        """
