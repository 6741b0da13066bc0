"""The record that holds one truck's state. ``docs/reference/truck.md`` gives the formula of each field."""

from ecodrive.sim.records import get_field_names, make_record_dtype


class ObservedState:
    """The state at the start of a second, and the demand during that second."""

    time_s: float
    soc: float
    stored_kwh: float
    engine_on: float
    speed_mps: float
    acceleration_mps2: float
    grade: float
    distance_m: float
    remaining_m: float
    demand_kw: float
    recent_demand_kw: float  # fast exponential moving average (EMA) of the demand
    mean_demand_kw: float  # forecast for the rest of the trip
    needed_duty: float  # mean generator power that reaches the target SOC, over the minimum-BSFC power
    price_g_per_kwh: float  # the equivalence factor
    running_margin_g: float  # equivalent fuel that running at best_power_kw saves, relative to engine off
    best_power_kw: float  # the ECMS optimum for a running engine
    initial_soc: float
    target_soc: float
    demand_scale: float
    usual_demand_kw: float  # slow EMA of the demand
    demand_swing_kw: float  # mean absolute deviation of the demand from its fast EMA
    demand_spread_kw: float  # standard deviation of the fast EMA
    usual_speed_mps: float  # slow EMA of the speed while moving
    engine_allowed: float  # 0 in an engine-off zone and during key-off
    charger_kw: float  # the DC power that a charger offers
    reserve_soc: float  # the SOC that the engine-off zones ahead are expected to require


class PreviewState:
    """What the preview predicts. All fields are 0 in an env without one. "Compressed" values are an arcsinh."""

    preview_price_g_per_kwh: float  # the equivalence factor that takes the forecast to the target SOC
    preview_power_kw: float  # the ECMS optimum for a running engine at that factor
    preview_margin: float  # its saving relative to engine off, compressed
    # The sum of that saving over the next seconds of the forecast, compressed.
    preview_saving_6s: float
    preview_saving_15s: float
    preview_saving_30s: float
    preview_saving_50s: float
    preview_saving_80s: float
    preview_saving_120s: float
    preview_saving_180s: float
    preview_saving_300s: float
    preview_deficit: float  # the energy that the generator must still supply, compressed
    preview_headroom: float  # the stored energy beyond the least that completes the trip, compressed
    preview_engine_time: float  # the time until the engine must stop, compressed
    preview_demand_kw: float  # the predicted demand at the truck's position
    preview_error_kw: float  # EMA of the absolute error of that prediction
    # The distances to the next engine-off zone and the next charger.
    preview_zone_m: float
    preview_charger_m: float


class StepOutputs:
    """What happened in the second that just ended. Powers are means over that second."""

    engine_rpm: float
    engine_nm: float
    generator_kw: float
    battery_kw: float
    battery_loss_kw: float
    load_kw: float  # the electric demand
    unmet_kw: float
    dumped_kw: float  # regenerated power that the battery could not absorb
    fuel_g: float
    started: float
    intervened: float
    wear: float
    correction_kw: float  # distance from the requested generator power to the range that the guard allows
    charge_value_g: float  # equivalent fuel of the stored energy that the generator saved
    best_margin_g: float  # charge_value_g - fuel_g at the ECMS optimum
    charged_kw: float  # the DC power drawn from a charger
    wheel_kw: float
    friction_kw: float
    delay_s: float  # time lost against the demand profile
    stranded: float  # whether the truck stalled, which ends the episode


class InternalState:
    """The simulator's own variables, which features cannot read."""

    # Indices into the demand profile: of the truck's progress, which may be fractional, and of the trip's end and
    # the slice's end.
    row: float
    last_row: float
    stop_row: float
    trip_m: float  # the trip length that the controller is told
    target_j: float  # the stored energy at target_soc
    prior_j_per_m: float  # the energy consumption that the forecast assumes at the trip's start
    # The approximate fuel for the rest of the true trip, and its decrease in the second that just ended.
    cost_to_go_g: float
    cost_decrease_g: float
    # The truck's position in the preview's forecast, and the factor on that forecast's demand.
    forecast_row: float
    forecast_scale: float


class TruckState(ObservedState, PreviewState, StepOutputs, InternalState):
    """All quantities of one env."""

    best_fuel_g: float  # fuel per second at the minimum-BSFC point
    episode_fuel_g: float


STATE_DTYPE = make_record_dtype(TruckState)
STATE_FIELDS = get_field_names(ObservedState)
PREVIEW_FIELDS = get_field_names(PreviewState)
STEP_OUTPUT_FIELDS = get_field_names(StepOutputs)
INTERNAL_FIELDS = get_field_names(InternalState)
