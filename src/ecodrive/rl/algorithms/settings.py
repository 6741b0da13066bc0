"""The hyperparameters of SAC and TD3."""

from dataclasses import dataclass

from ecodrive.core.validation import check_int, check_non_negative, check_positive, check_range

CQL_UNIFORM_ACTION_COUNT = 4


@dataclass(frozen=True)
class SACSettings:
    """The keywords of `SAC`.

    Attributes:
        batch_size: Windows per update. The losses average over every step of every window.
        learning_rate: Adam's initial learning rate.
        halving_updates: Inverse-time decay: the rate is divided by ``1 + updates / halving_updates``. None is constant.
        gamma: The discount per step.
        tau: The Polyak coefficient of the target critic.
        n_step: The number of rewards in the TD target before it bootstraps.
        initial_temperature: The initial entropy coefficient alpha.
        entropy_per_action: The target entropy per action dimension, toward which alpha is tuned.
        max_grad_norm: Clips the L2 norms of the actor's and the critic's gradients. None does not clip.
        smoothness: The weight of a temporal smoothness penalty, ``|a(s[t]) - a(s[t + n_step])|^2``.
        leap: The weight of an advantage-weighted regression toward a random action ``tanh(u)``:
            ``max(Q(s, tanh(u)) - Q(s, a), 0) |mean - u|^2``. The policy gradient alone cannot leave a plateau of Q,
            such as an engine that is off. 0 is plain SAC.
        conservatism: The weight of CQL's regularizer, for offline learning.
        averaging_updates: `SAC.policy` is an exponential moving average (EMA) of the actor's weights, with a time
            constant of this many updates. 1 disables it.
        round_updates: The block size. Updates that are due together run in blocks, within which actor and critic
            each use the other's weights from the block's start, so that they can run concurrently.
        compile: Whether to compile the update on a CPU. None compiles runs that are long enough to gain from it.
        bfloat16: Whether a compiled update computes large matrix products in bfloat16, on CPUs that support it.
    """

    batch_size: int = 128
    learning_rate: float = 2e-3
    halving_updates: int | None = 20_000
    gamma: float = 0.98
    tau: float = 0.04
    n_step: int = 1
    initial_temperature: float = 0.03
    entropy_per_action: float = -1.5
    max_grad_norm: float | None = None
    smoothness: float = 0.0
    leap: float = 3.0
    conservatism: float = 0.0
    averaging_updates: int = 1_000
    round_updates: int = 8
    compile: bool | None = None
    bfloat16: bool = True

    def __post_init__(self) -> None:
        _check_shared_settings(self)
        check_positive(self, "initial_temperature")
        check_range(self, -20, 0.69, "entropy_per_action")  # log 2 is the entropy of a uniform action
        check_non_negative(self, "conservatism")

    @property
    def draws(self) -> int:
        """The noise vectors per step: for the current action, the next action, and CQL's or the leap's actions."""
        if self.conservatism:
            return 2 + CQL_UNIFORM_ACTION_COUNT
        return 3 if self.leap else 2


@dataclass(frozen=True, kw_only=True)
class TD3Settings:
    """The keywords of `TD3`. Those without a description here are as in `SACSettings`.

    Attributes:
        tau: The Polyak coefficient of both target networks, applied after each actor update.
        policy_delay: The number of critic updates per actor update.
        exploration_noise: The standard deviation of the Gaussian noise on normalized actions while training.
        target_noise: The standard deviation of the noise for target policy smoothing.
        target_noise_clip: The bound on that noise.
        saturation_penalty: The weight of ``|mean|^2`` before the tanh. A saturated tanh has no gradient, and TD3 has
            no entropy term to prevent it.
    """

    batch_size: int = 128
    learning_rate: float = 2e-3
    halving_updates: int | None = 20_000
    gamma: float = 0.98
    tau: float = 0.08
    n_step: int = 1
    policy_delay: int = 2
    exploration_noise: float = 0.1
    target_noise: float = 0.05
    target_noise_clip: float = 0.1
    saturation_penalty: float = 1e-3
    max_grad_norm: float | None = None
    smoothness: float = 0.0
    leap: float = 3.0
    averaging_updates: int = 1_000
    round_updates: int = 8
    compile: bool | None = None
    bfloat16: bool = True

    def __post_init__(self) -> None:
        _check_shared_settings(self)
        check_int("policy_delay", self.policy_delay)
        check_non_negative(self, "exploration_noise", "target_noise", "target_noise_clip", "saturation_penalty")

    @property
    def draws(self) -> int:
        """The noise vectors per step: for target policy smoothing, and for the leap."""
        return 2 if self.leap else 1


type ActorCriticSettings = SACSettings | TD3Settings


def _check_shared_settings(settings: ActorCriticSettings) -> None:
    for name in ("batch_size", "n_step", "averaging_updates", "round_updates"):
        check_int(name, getattr(settings, name))
    check_positive(settings, "learning_rate", "tau")
    for name in ("halving_updates", "max_grad_norm"):
        if getattr(settings, name) is not None:
            check_positive(settings, name)
    check_range(settings, 0, 1, "gamma", "tau")
    check_non_negative(settings, "smoothness", "leap")
