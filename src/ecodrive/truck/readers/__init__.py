"""Read drive cycles, routes, machine maps and cell curves as plain arrays."""
