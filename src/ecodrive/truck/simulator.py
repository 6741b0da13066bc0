"""The truck's two implementations of `Simulator`: quasi-static (backward) and forward."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np

from ecodrive.core.copying import WritableAfterUnpickling
from ecodrive.core.validation import check_float
from ecodrive.truck.chassis import estimate_cruise_j_per_m
from ecodrive.truck.config import Forward, Truck
from ecodrive.truck.cost_to_go import build_cost_to_go, update_cost_to_go
from ecodrive.truck.demand import compute_demand_profile
from ecodrive.truck.driver import DRIVER_PARAMS_DTYPE, DRIVER_STATE_DTYPE
from ecodrive.truck.episode_sampling import EpisodeSampler, EpisodeSettings
from ecodrive.truck.equivalence_factor import PRIOR_SPEED_MPS, build_equivalence_table
from ecodrive.truck.powertrain.dynamics import LAG_PARAMS_DTYPE, LAG_STATE_DTYPE
from ecodrive.truck.powertrain.params import build_powertrain, convert_soc_to_energy_j, get_params
from ecodrive.truck.preview import Preview, build_preview
from ecodrive.truck.preview_features import update_preview_quantities
from ecodrive.truck.state import INTERNAL_FIELDS, PREVIEW_FIELDS, STATE_DTYPE
from ecodrive.truck.transitions import start_episodes, step_forward_envs, step_quasi_static_envs


class TruckSimulator(WritableAfterUnpickling, ABC):
    """The part of the `Simulator` protocol that does not depend on the dynamics: state, episodes and checkpoints.

    Attributes:
        vehicle: The truck.
        settings: The distribution of episodes.
        powertrain: An array of one `PowertrainParams` record.
        equivalence_table: The result of `build_equivalence_table`.
        demand_profile: The `DemandSample` records of all trips, one trip after the other.
        cost_to_go: That of the true trips, for the reward.
        preview: The forecasts, or None.
        state: One `TruckState` record per env.
    """

    interval_s = 1.0

    def __init__(self, num_envs: int, truck: Truck, settings: EpisodeSettings) -> None:
        for soc in settings.initial_soc:
            check_float("initial_soc", soc, truck.battery.min_soc, truck.battery.max_soc)
        check_float("target_soc", settings.target_soc, truck.battery.min_soc, truck.battery.max_soc)
        self.vehicle = truck
        self.settings = settings
        self.hidden_fields = INTERNAL_FIELDS if settings.preview else INTERNAL_FIELDS + PREVIEW_FIELDS
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self.powertrain = build_powertrain(truck)
        self.equivalence_table = build_equivalence_table(truck)
        trip_profiles = [compute_demand_profile(self.powertrain, trip) for trip in settings.build_trips()]
        self.demand_profile = np.concatenate(trip_profiles)

        params = get_params(self.powertrain)
        row_counts = [len(profile) for profile in trip_profiles]
        self._sampler = EpisodeSampler(settings, params, self.demand_profile, row_counts)
        self.state = np.zeros(num_envs, STATE_DTYPE)
        self.state["target_soc"] = settings.target_soc
        self.state["target_j"] = convert_soc_to_energy_j(params, settings.target_soc)
        self.state["prior_j_per_m"] = estimate_cruise_j_per_m(params, PRIOR_SPEED_MPS)
        self.state["best_fuel_g"] = params.min_bsfc_power_w * params.min_bsfc_g_per_j

        self._all_env_indices = np.arange(num_envs)
        target_j = float(self.state["target_j"][0])
        self.cost_to_go = build_cost_to_go(truck, trip_profiles, self._sampler.scale_range, target_j)
        self.preview: Preview | None = None
        if settings.preview is not None:
            self.preview = build_preview(
                truck,
                trip_profiles,
                kind=settings.preview,
                seed=settings.forecast_seed,
                stated_lengths_m=self._sampler.stated_lengths_m,
                scale_range=self._sampler.scale_range,
                target_j=target_j,
            )

    def step(self, actions: np.ndarray, status: np.ndarray) -> None:
        """Advance the envs whose ``status`` is RUNNING by 1 s, and update ``status``."""
        self._step_dynamics(actions, status)
        self._update_predictions(self._all_env_indices)

    def reset(self, env_indices: np.ndarray, rng: np.random.Generator) -> None:
        """Start a new episode in each of these envs."""
        starts = self._sampler.sample(env_indices, rng)
        start_episodes(self.powertrain, self.equivalence_table, self.demand_profile, self.state, env_indices, starts)
        self._update_predictions(env_indices)

    def rewind(self) -> None:
        """Do nothing, since no episode depends on earlier ones."""

    def close(self) -> None:
        """Do nothing, since there are no external resources."""

    def get_episode_totals(self) -> dict[str, np.ndarray]:
        """Return the fuel of each env's episode, engine starts included, and its SOC."""
        return {"fuel_g": self.state["episode_fuel_g"].copy(), "final_soc": self.state["soc"].copy()}

    def get_config(self) -> dict[str, Any]:
        """Return the episode settings by keyword name."""
        return dict(vars(self.settings))

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return a copy of the state, with one row per env and one column per field."""
        return {"state": _copy_to_table(self.state)}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Restore what `state_dict` returned.

        Raises:
            ValueError: If the state has another shape, is not finite, or lies outside this simulator's trips.
        """
        records = _parse_table(state, "state", self.state)
        self._check_row_indices(records["row"], records["last_row"])
        self.state[:] = records

    @abstractmethod
    def _step_dynamics(self, actions: np.ndarray, status: np.ndarray) -> None:
        """Move the trucks and their powertrains, and write what they observe of the present."""

    def _update_predictions(self, env_indices: np.ndarray) -> None:
        """Write the quantities that depend on the future: the cost-to-go, and those of the preview."""
        update_cost_to_go(self.cost_to_go, self.state, env_indices)
        if self.preview is not None:
            update_preview_quantities(self.powertrain, self.preview, self.state, env_indices)

    def _check_row_indices(self, rows: np.ndarray, last_rows: np.ndarray) -> None:
        """Raise ValueError unless each row lies within the trip that ends at the last row."""
        trip_indices = np.searchsorted(self._sampler.first_rows, rows, side="right") - 1
        is_valid = (rows >= 0) & (rows <= last_rows)
        is_valid &= last_rows == self._sampler.last_rows[trip_indices]
        if not is_valid.all():
            env_index = np.argmin(is_valid)
            raise ValueError(
                f"The state of env {env_index} has row={rows[env_index]:g} and last_row={last_rows[env_index]:g}, "
                "which match none of this env's trips. It is damaged, or was saved with other cycles or laps"
            )


class QuasiStaticSimulator(TruckSimulator):
    """The backward model: the cycle sets the demand, and the powertrain has no dynamics but its stored energy."""

    def _step_dynamics(self, actions: np.ndarray, status: np.ndarray) -> None:
        step_quasi_static_envs(
            self.powertrain, self.equivalence_table, self.demand_profile, self.state, actions, status
        )


class ForwardSimulator(TruckSimulator):
    """A driver model, first-order engine lags and an RC branch in the battery, integrated in substeps.

    The controller still decides once a second, and observes the demand of the first substep.
    """

    def __init__(self, num_envs: int, truck: Truck, settings: EpisodeSettings, forward: Forward) -> None:
        super().__init__(num_envs, truck, settings)
        self._forward = forward
        self._driver_states = np.zeros(num_envs, DRIVER_STATE_DTYPE)
        self._driver_params = np.zeros(1, DRIVER_PARAMS_DTYPE)
        self._driver_params["steps_per_s"] = forward.steps_per_s
        self._driver_params["correction_s"] = forward.correction_s
        self._driver_params["pedal_lag_s"] = forward.pedal_lag_s
        self._driver_params["pedal_gain"] = _compute_lag_gain(forward.pedal_lag_s, forward.steps_per_s)
        self._lag_states = np.zeros(num_envs, LAG_STATE_DTYPE)
        self._lag_params = np.zeros(1, LAG_PARAMS_DTYPE)
        self._lag_params["speed_gain"] = _compute_lag_gain(forward.speed_lag_s, forward.steps_per_s)
        self._lag_params["load_gain"] = _compute_lag_gain(forward.torque_lag_s, forward.steps_per_s)
        self._lag_params["polarization_gain"] = _compute_lag_gain(forward.rc_s, forward.steps_per_s)
        self._lag_params["rc_fraction"] = forward.rc_share

    def _step_dynamics(self, actions: np.ndarray, status: np.ndarray) -> None:
        step_forward_envs(
            self.powertrain,
            self._lag_params,
            self._driver_params,
            self.equivalence_table,
            self.demand_profile,
            self.state,
            self._lag_states,
            self._driver_states,
            actions,
            status,
        )

    def reset(self, env_indices: np.ndarray, rng: np.random.Generator) -> None:
        """Start a new episode in each of these envs, with the engine off and the battery at rest."""
        super().reset(env_indices, rng)
        self._lag_states[env_indices] = 0
        self._driver_states["pedal_mps2"][env_indices] = self.state["acceleration_mps2"][env_indices]
        self._driver_states["lag_m"][env_indices] = 0
        self._driver_states["progress_rate"][env_indices] = 1

    def get_config(self) -> dict[str, Any]:
        """Return the episode settings and the `Forward` settings by keyword name."""
        return super().get_config() | {"forward": self._forward}

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return a copy of the state, including that of the lags and the driver."""
        return super().state_dict() | {
            "lag_state": _copy_to_table(self._lag_states),
            "driver_state": _copy_to_table(self._driver_states),
        }

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Restore what `state_dict` returned.

        Raises:
            ValueError: If the state has another shape, is not finite, or lies outside this simulator's trips.
        """
        lag_states = _parse_table(state, "lag_state", self._lag_states)
        driver_states = _parse_table(state, "driver_state", self._driver_states)
        super().load_state_dict(state)
        self._lag_states[:] = lag_states
        self._driver_states[:] = driver_states


def _compute_lag_gain(time_constant_s: float, steps_per_s: int) -> float:
    """Return the gain ``1 - exp(-dt / tau)`` of a first-order lag under a zero-order hold."""
    return float(-np.expm1(-1 / (steps_per_s * time_constant_s)))


def _copy_to_table(records: np.ndarray) -> np.ndarray:
    return records.view(np.float64).reshape(len(records), -1).copy()


def _parse_table(state: dict[str, np.ndarray], key: str, template: np.ndarray) -> np.ndarray:
    """Return ``state[key]`` as records with the dtype and the length of ``template``."""
    if key not in state:
        raise ValueError(f"The simulator's state must have the key {key!r}, got {list(state)}")
    table = np.ascontiguousarray(state[key], np.float64)
    expected_shape = _copy_to_table(template).shape
    if table.shape != expected_shape:
        raise ValueError(f"state[{key!r}] must have shape {expected_shape}, got {table.shape}")
    if not np.isfinite(table).all():
        raise ValueError(f"state[{key!r}] is not finite for env {np.argwhere(~np.isfinite(table))[0, 0]}")
    return table.view(template.dtype)[:, 0]
