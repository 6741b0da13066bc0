"""Unit conversions and physical constants."""

GRAVITY_MPS2 = 9.81
AIR_KG_PER_M3 = 1.2
J_PER_KWH = 3.6e6

# At or below this speed a vehicle counts as standing, in simulations and in logs.
STANDSTILL_SPEED_MPS = 0.1
