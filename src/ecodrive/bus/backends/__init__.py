"""The simulators that a bus env can hold: the native kernels, or SUMO."""
