"""The physical models of the bus and its surroundings, as Numba kernels that both back ends use."""
