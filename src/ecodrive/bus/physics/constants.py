"""The time step and the kinematic limits of the simulation.

As in SUMO, a tick is a semi-implicit Euler step: it sets the speed first, and then advances the position by it.
"""

TICKS_PER_S = 10
TICK_S = 1 / TICKS_PER_S

# The bounds of an action. `Bus` has the comfort limits, and only the safety layer brakes at the maximum.
MAX_ACCELERATION_MPS2 = 3.0
MAX_BRAKING_MPS2 = 3.0
CAR_BRAKING_MPS2 = 4.5

# The standstill gap and the time headway that the safety layer keeps to the leader.
MIN_GAP_M = 2.0
HEADWAY_S = 1.2
# Vehicles stop this far before a stop line.
STOP_LINE_MARGIN_M = 1.0
