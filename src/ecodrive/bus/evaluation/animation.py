"""Record a run as an animated GIF."""

from contextlib import closing
from itertools import count
from typing import Any

from PIL import Image

from ecodrive.bus.evaluation.rollouts import make_controller_env, resolve_bus
from ecodrive.core.controller import Controller
from ecodrive.core.rollout import RolloutCollector
from ecodrive.core.serialization import PathLike

FRAME_DURATION_MS = 100


def record_gif(controller: Controller, path: PathLike, seed: int = 0, **settings: Any) -> None:
    """Drive one run, and save it as a GIF with one frame per second of driving.

    Args:
        controller: A policy or a baseline.
        path: The file to write.
        seed: The seed of the env's reset.
        **settings: Keywords of `BusVectorEnv`. ``bus`` and ``features`` have the defaults of `evaluate`.
    """
    settings["bus"] = resolve_bus(settings.get("bus"), [controller])
    with closing(make_controller_env(controller, 1, render_mode="rgb_array", **settings)) as env:
        steps_per_frame = max(round(1 / env.simulator.interval_s), 1)
        collector = RolloutCollector(env, seed)
        action_function = controller.start(env)
        frames = []
        for step_index in count():
            if step_index % steps_per_frame == 0:
                frames.append(Image.fromarray(env.render()[0]))
            if collector.step(collector.compute_actions(action_function)).done[0]:
                break
    frames[0].save(path, "GIF", save_all=True, append_images=frames[1:], duration=FRAME_DURATION_MS, loop=0)
