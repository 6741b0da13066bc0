"""The runs, figures and shared harness of reproduce_truck.py and reproduce_bus.py."""
