"""The physical quantities of one bus env. The reference page of the manual gives each one's formula."""

from ecodrive.sim.records import get_field_names, make_record_dtype

# The value of gap_m while no car is ahead.
NO_LEADER_GAP_M = 1e6


class OnboardFields:
    """What the bus knows from its own instruments, its route map and its operator."""

    time_s: float
    position_m: float
    speed_mps: float
    acceleration_mps2: float
    passengers: float
    mass_kg: float
    auxiliary_kw: float
    grade: float
    speed_limit_mps: float
    limit_braking_mps2: float
    remaining_m: float
    remaining_ratio: float
    stop_distance_m: float
    docking: float
    signal_distance_m: float
    halt_distance_m: float
    time_kw: float


class SensedFields:
    """What follows from the front sensor and from signal phase and timing (SPaT) messages."""

    leader_distance_m: float
    leader_speed_mps: float
    signal_known: float
    signal_age_s: float
    signal_green: float
    signal_phase: float
    signal_switch_s: float
    green_in_s: float
    green_for_s: float
    arrival_wait_s: float
    arrival_margin_s: float
    advised_speed_mps: float
    lateness_if_3s_early: float
    lateness_if_3s_late: float
    lateness_if_8s_late: float
    lateness_if_16s_late: float
    lateness_if_30s_late: float


class StepOutputFields:
    """The driving in the latest control step, without any dwell."""

    step_s: float
    step_m: float
    step_drive_kwh: float
    step_loss_kwh: float
    step_delay_s: float
    step_harshness: float
    step_override: float
    step_excess: float
    step_creep_s: float
    action_mps2: float
    jerk_mps3: float
    arrived: float


class EpisodeTotalFields:
    """Sums since the start of the episode."""

    traction_kwh: float
    regeneration_kwh: float
    auxiliary_kwh: float
    interventions: float


class InternalFields:
    """The simulator's own variables. Rewards may read them, and features may not."""

    # Constant within an episode.
    length_m: float
    free_flow_time_s: float
    finish_speed_mps: float
    last_tick: float
    dwell_spread: float
    seed: float
    v2i_loss: float

    tick: float
    remaining_step_ticks: float
    remaining_dwell_ticks: float
    step_start_speed_mps: float
    dwelling: float

    # The next stop, the next signal and the current section.
    stop_index: float
    signal_index: float
    section_index: float

    # The leader at any distance, also beyond the sensor's range.
    gap_m: float
    true_leader_speed_mps: float
    first_car_index: float
    merged_car_count: float
    inserted_car_count: float

    # The first signal without a SPaT message, the stop that the ETA refers to, and that ETA.
    spat_horizon_index: float
    reference_stop_index: float
    eta_s: float


class BusState(OnboardFields, SensedFields, StepOutputFields, EpisodeTotalFields, InternalFields):
    """The state record of one env. All fields are floats, so the records of all envs also form a plain table."""


BUS_STATE_DTYPE = make_record_dtype(BusState)
INTERNAL_FIELDS = get_field_names(InternalFields)
