"""The replay buffer's compiled loops.

Transitions are numbered in the order of insertion, and number ``n`` is stored at index ``n % capacity``. Each is
linked to its neighbours in the same episode by their numbers, so envs may interleave freely.

A step input is ``[observation, previous action, decayed return]``. The transition at index ``i`` has its step input
in row ``2 i`` of the ``step_inputs`` table, and its successor's in row ``2 i + 1``.
"""

import numpy as np

from ecodrive.core.jit import kernel

NO_TRANSITION = -1
TRANSITION_DTYPE = np.dtype(
    [("previous", np.int64), ("next", np.int64), ("reward", np.float32), ("terminated", np.bool_)], align=True
)


@kernel
def append_transitions(
    step_inputs: np.ndarray,
    transitions: np.ndarray,
    capacity: int,
    insert_count: int,
    return_decay: float,
    last_numbers: np.ndarray,
    env_indices: np.ndarray,
    observations: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    next_observations: np.ndarray,
    terminated: np.ndarray,
    done: np.ndarray,
) -> int:
    """Append row ``i`` to the episode whose latest transition is ``last_numbers[env_indices[i]]``.

    Rows with a negative env index are skipped. Returns the new ``insert_count``.
    """
    observation_size = observations.shape[1]
    for row, env_index in enumerate(env_indices):
        if env_index < 0:
            continue
        index = insert_count % capacity
        current_input = step_inputs[2 * index]
        next_input = step_inputs[2 * index + 1]
        previous_number = last_numbers[env_index]
        if previous_number >= max(0, insert_count - capacity):
            previous_index = previous_number % capacity
            current_input[observation_size:] = step_inputs[2 * previous_index + 1, observation_size:]
            transitions[previous_index]["next"] = insert_count
        else:
            current_input[observation_size:] = 0
        current_input[:observation_size] = observations[row]
        next_input[:observation_size] = next_observations[row]
        next_input[observation_size:-1] = actions[row]
        next_input[-1] = return_decay * (current_input[-1] + rewards[row])

        transition = transitions[index]
        transition["previous"] = previous_number
        transition["next"] = NO_TRANSITION
        transition["reward"] = rewards[row]
        transition["terminated"] = terminated[row]
        last_numbers[env_index] = NO_TRANSITION if done[row] else insert_count
        insert_count += 1
    return insert_count


@kernel
def locate_windows(
    transitions: np.ndarray,
    capacity: int,
    insert_count: int,
    indices: np.ndarray,
    offsets: np.ndarray,
    context: int,
    n_step: int,
    gamma: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Locate one window per entry of ``indices``, ending ``offsets`` steps after it or at its episode's end.

    ``indices`` and ``offsets`` are ``(batches, batch size)``.

    Returns:
        The table rows of `Batch.step_inputs`, followed by the lengths, n-step returns and discounts of a `Batch`.
    """
    batch_count, batch_size = indices.shape
    rows = np.empty((batch_count, 2, batch_size, context), np.int64)
    lengths = np.empty((batch_count, 2, batch_size), np.int64)
    n_step_returns = np.empty((batch_count, batch_size, context), np.float32)
    discounts = np.empty((batch_count, batch_size, context), np.float32)
    oldest_number = max(0, insert_count - capacity)
    path = np.empty(context + n_step, np.int64)

    for batch, sample in np.ndindex(batch_count, batch_size):
        last_index = _follow_episode(transitions, capacity, int(indices[batch, sample]), int(offsets[batch, sample]))
        start, stop = _fill_path(transitions, capacity, oldest_number, last_index, context, n_step, path)
        horizon = stop - context + 1
        lengths[batch, 0, sample] = context - start
        lengths[batch, 1, sample] = min(context, context - start + horizon)
        for step in range(context):
            # Steps before the episode repeat its first one; the window builder masks them.
            rows[batch, 0, sample, step] = 2 * path[max(step, start)]
            next_step = step + horizon
            is_past_path = next_step == stop
            rows[batch, 1, sample, step] = 2 * path[stop - 1] + 1 if is_past_path else 2 * path[max(next_step, start)]

            n_step_return = 0.0
            discount = 1.0
            for position in range(step, next_step):
                n_step_return += discount * transitions[path[max(position, start)]]["reward"]
                discount *= gamma
            is_terminal = is_past_path and transitions[path[stop - 1]]["terminated"]
            n_step_returns[batch, sample, step] = n_step_return
            discounts[batch, sample, step] = 0.0 if is_terminal else discount
    return rows, lengths, n_step_returns, discounts


@kernel(inline="always")
def _follow_episode(transitions: np.ndarray, capacity: int, index: int, step_count: int) -> int:
    """Return the index ``step_count`` steps later in the same episode, or that of its latest transition."""
    for _ in range(step_count):
        if transitions[index]["next"] == NO_TRANSITION:
            break
        index = transitions[index]["next"] % capacity
    return index


@kernel(inline="always")
def _fill_path(
    transitions: np.ndarray,
    capacity: int,
    oldest_number: int,
    last_index: int,
    context: int,
    n_step: int,
    path: np.ndarray,
) -> tuple[int, int]:
    """Fill ``path[start:stop]`` with consecutive indices, with ``last_index`` at ``context - 1``; return both."""
    start = context - 1
    stop = context
    path[start] = last_index
    while start > 0 and transitions[path[start]]["previous"] >= oldest_number:
        path[start - 1] = transitions[path[start]]["previous"] % capacity
        start -= 1
    while stop < context + n_step - 1 and transitions[path[stop - 1]]["next"] != NO_TRANSITION:
        path[stop] = transitions[path[stop - 1]]["next"] % capacity
        stop += 1
    return start, stop


@kernel
def make_consecutive(transitions: np.ndarray, capacity: int, indices: np.ndarray) -> None:
    """Replace each index by the successor of the one before it. After an episode's end, the drawn index stays."""
    for position in range(1, len(indices)):
        next_number = transitions[indices[position - 1]]["next"]
        if next_number != NO_TRANSITION:
            indices[position] = next_number % capacity
