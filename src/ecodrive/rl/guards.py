"""Keep a training run consistent when the user interrupts it, or when a callback uses its env."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

from gymnasium.vector import SyncVectorEnv, VectorEnv


class DeferredInterrupt:
    """A context manager that defers the first Ctrl-C until `raise_if_requested`. A second one raises at once."""

    def __init__(self) -> None:
        self.is_requested = False
        self._is_installed = False

    def __enter__(self) -> DeferredInterrupt:
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._handle_signal)
            self._is_installed = True
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if self._is_installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if exception_type is None:
            self.raise_if_requested()

    def raise_if_requested(self) -> None:
        """Raise KeyboardInterrupt if Ctrl-C was pressed."""
        if self.is_requested:
            raise KeyboardInterrupt

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self.raise_if_requested()
        self.is_requested = True


@contextmanager
def forbid_reset(envs: VectorEnv) -> Iterator[None]:
    """Make resetting the training env raise an error, since its episodes would continue from another state."""
    inner_envs: Any = envs.unwrapped
    sub_envs = inner_envs.envs if isinstance(inner_envs, SyncVectorEnv) else [inner_envs]
    guarded_envs: list[Any] = [env.unwrapped for env in sub_envs if _has_class_reset(env.unwrapped)]
    for env in guarded_envs:
        env.reset = _ResetGuard(env)
    try:
        yield
    finally:
        for env in guarded_envs:
            vars(env).pop("reset", None)


def _has_class_reset(env: Any) -> bool:
    """Return whether ``env.reset`` is the method of its class, so that deleting the attribute restores it."""
    return getattr(env.reset, "__func__", None) is type(env).reset


class _ResetGuard:
    """Replaces an env's ``reset``. A copy of the env gets its class's method instead."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def __call__(self, **_: Any) -> NoReturn:
        raise ValueError(
            "evaluate= or a callback reset the env that is being trained in, which would corrupt its episodes. "
            "Give the evaluation an env of its own"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # The copy's attributes are restored after this call, so the lookup finds the class's method.
        return getattr, (self._env, "reset")
