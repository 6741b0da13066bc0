"""The physics of the engine-generator set and the battery, as kernels that simulators and baselines share."""
