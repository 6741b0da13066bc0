"""Controllers that do not learn. They use the same powertrain kernels as the envs."""
