"""Convert `Episodes` to and from Minari datasets. It needs the ``minari`` extra.

The `Spec` is stored as JSON in the dataset's metadata. Format version 2 also stores it in each episode's ``options``,
since ``minari.combine_datasets`` copies those and drops the metadata.
"""

import json
import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from ecodrive.core.episodes import Episodes
from ecodrive.core.extras import import_extra
from ecodrive.core.serialization import LoadError
from ecodrive.core.spec import Spec, migrate_spec_from_version_1
from ecodrive.core.wrappers import AnyEnv

# Public functions quote these annotations, so that inspect.signature works although Minari is not imported.
if TYPE_CHECKING:
    from minari import EpisodeData, MinariDataset

SPEC_KEY_PREFIX = "ecodrive_spec_v"
SPEC_KEY = f"{SPEC_KEY_PREFIX}2"
VERSION_1_SPEC_KEY = f"{SPEC_KEY_PREFIX}1"
# How far rounding may take an action beyond its bounds, relative to half of their range.
ACTION_TOLERANCE = 1e-5


def to_minari(episodes: Episodes, dataset_id: str, **metadata: Any) -> "MinariDataset":  # noqa: UP037
    """Create a local Minari dataset, with scaled observations and with actions in the env's units.

    Args:
        episodes: The data.
        dataset_id: The dataset's name, such as ``"bus/route83-v0"``.
        **metadata: Further arguments of ``minari.create_dataset_from_buffers``, such as ``author``.

    Returns:
        The dataset.

    Raises:
        ValueError: If a dataset of that name exists.
    """
    minari = import_extra("minari", "minari")
    spec = episodes.spec
    spec_entry = {SPEC_KEY: json.dumps(asdict(spec))}
    truncated = episodes.last & ~episodes.terminated
    buffers = [
        minari.data_collector.EpisodeBuffer(
            id=episode_index,
            options=spec_entry,
            observations=np.vstack([episodes.observations[rows], episodes.next_observations[rows[-1]]]),
            actions=spec.denormalize_actions(episodes.actions[rows]),
            rewards=episodes.rewards[rows].tolist(),
            terminations=episodes.terminated[rows].tolist(),
            truncations=truncated[rows].tolist(),
            infos={},
        )
        for episode_index, rows in enumerate(np.split(np.arange(len(episodes)), episodes.starts[1:]))
    ]
    observation_space = gym.spaces.Box(-np.inf, np.inf, (spec.observation_size,))
    action_space = gym.spaces.Box(np.array(spec.action_low, np.float32), np.array(spec.action_high, np.float32))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Minari warns about each optional field
        dataset = minari.create_dataset_from_buffers(
            dataset_id, buffers, observation_space=observation_space, action_space=action_space, **metadata
        )
    dataset.storage.update_metadata(spec_entry)
    return dataset


def from_minari(dataset: "MinariDataset", env: AnyEnv | Spec | None = None) -> Episodes:  # noqa: UP037
    """Return the episodes of a loaded Minari dataset with Box spaces.

    Features keep their names if the dataset came from `to_minari`, from ``minari.DataCollector`` on an ecodrive env,
    or from combining such datasets. Otherwise they are numbered.

    Args:
        dataset: The dataset.
        env: The env that produced the data, if the dataset does not record it. Minari cannot record an env that has
            objects as arguments, such as ``corridor=``.

    Returns:
        All episodes, with the feature order and scaling of the first.

    Raises:
        ValueError: If an action is out of bounds, if ``env`` does not match the dataset's spaces, or if the dataset
            is empty or combines different features.
        LoadError: If a later release wrote the dataset.
    """
    if not dataset.total_episodes:
        raise ValueError(f"The dataset {dataset.id} has no episodes")
    numbered_spec = Spec.from_spaces(dataset.observation_space, dataset.action_space)
    episode_metadata = dataset.storage.get_episode_metadata(dataset.episode_indices)
    episode_specs = [_read_spec(metadata.get("options") or {}) for metadata in episode_metadata]
    default_spec = numbered_spec
    if None in episode_specs:
        default_spec = (_find_dataset_spec(dataset) if env is None else Spec.of(env)) or numbered_spec
        _check_spaces(default_spec, numbered_spec)

    parts = [
        _convert_episode(episode, spec or default_spec)
        for episode, spec in zip(dataset.iterate_episodes(), episode_specs, strict=True)
    ]
    return _concatenate_episodes(parts)


def _convert_episode(episode: EpisodeData, spec: Spec) -> Episodes:
    step_count = len(episode.rewards)
    observations = episode.observations.reshape(step_count + 1, -1)
    actions = episode.actions.reshape(step_count, -1)
    tolerance = ACTION_TOLERANCE * spec.action_scale
    is_in_bounds = (actions >= spec.action_low - tolerance) & (actions <= spec.action_high + tolerance)
    if not is_in_bounds.all():
        step = np.argwhere(~is_in_bounds)[0, 0]
        raise ValueError(
            f"Episode {episode.id} has the action {actions[step]} at step {step}, outside the action space, "
            f"which is from {spec.action_low} to {spec.action_high}"
        )
    last = np.arange(step_count) == step_count - 1
    return Episodes(
        spec,
        observations=observations[:-1],
        actions=spec.normalize_actions(actions),
        rewards=episode.rewards,
        next_observations=observations[1:],
        terminated=episode.terminations & last,
        last=last,
    )


def _concatenate_episodes(parts: list[Episodes]) -> Episodes:
    spec = parts[0].spec
    if any(part.spec.vehicle != spec.vehicle for part in parts):
        spec = replace(spec, vehicle=None)
    parts = [part.seen_as(spec) for part in parts]
    array_names = ("observations", "actions", "rewards", "next_observations", "terminated", "last")
    return Episodes(spec, **{name: np.concatenate([getattr(part, name) for part in parts]) for name in array_names})


def _check_spaces(spec: Spec, numbered_spec: Spec) -> None:
    sizes = (spec.observation_size, spec.action_size)
    dataset_sizes = (numbered_spec.observation_size, numbered_spec.action_size)
    bounds = (spec.action_low, spec.action_high)
    dataset_bounds = (numbered_spec.action_low, numbered_spec.action_high)
    if sizes != dataset_sizes or not np.allclose(bounds, dataset_bounds, atol=ACTION_TOLERANCE):
        raise ValueError(
            f"The env has {spec.observation_size} features and the action bounds {bounds}, but the dataset has "
            f"{numbered_spec.observation_size} and {dataset_bounds}. Pass the env that produced it as env="
        )


def _find_dataset_spec(dataset: MinariDataset) -> Spec | None:
    """Return the spec from the dataset's metadata, its env or the datasets that it combines. None if unknown."""
    metadata = dataset.storage.metadata
    return _read_spec(metadata) or _recover_env_spec(dataset) or _find_combined_spec(metadata)


def _read_spec(entries: Mapping[str, Any]) -> Spec | None:
    for key, text in entries.items():
        if key.startswith(SPEC_KEY_PREFIX):
            return _decode_spec(key, text)
    return None


@lru_cache(maxsize=8)  # the episodes of a dataset repeat one text
def _decode_spec(key: str, text: str) -> Spec:
    if key == VERSION_1_SPEC_KEY:
        return Spec(**migrate_spec_from_version_1(json.loads(text)))
    if key != SPEC_KEY:
        raise LoadError(f"The dataset has the format {key}, and this release reads up to {SPEC_KEY}; upgrade ecodrive")
    return Spec(**json.loads(text))


def _recover_env_spec(dataset: MinariDataset) -> Spec | None:
    """Rebuild the ecodrive env that ``DataCollector`` recorded, importing nothing but ecodrive and Gymnasium."""
    env_spec = dataset.env_spec
    if env_spec is None or env_spec.namespace != "ecodrive" or env_spec.id not in gym.registry:
        return None
    for wrapper in env_spec.additional_wrappers:
        if not wrapper.entry_point.startswith("gymnasium.wrappers.") or wrapper.kwargs is None:
            return None
    with closing(gym.make(replace(env_spec, entry_point=gym.spec(env_spec.id).entry_point))) as env:
        return Spec.of(env)


def _find_combined_spec(metadata: Mapping[str, Any]) -> Spec | None:
    """Return the spec of the local datasets that were combined. Format version 1 has it nowhere else."""
    minari = import_extra("minari", "minari")
    source_ids = metadata.get("combined_datasets", ())
    try:
        specs = {_find_dataset_spec(minari.load_dataset(source_id)) for source_id in source_ids}
    except FileNotFoundError:
        return None
    if len(specs) > 1:
        raise ValueError(f"The combined datasets {source_ids} differ in their features or scaling")
    return next(iter(specs), None)
