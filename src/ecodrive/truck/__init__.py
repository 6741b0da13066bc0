"""A series-hybrid truck: its physics, envs, baselines and evaluation.

"The truck paper" is *Sequence Aware SAC Control for Engine Fuel Consumption Optimization in Electrified Powertrain*.
"""

from ecodrive.core.lazy import attach_exports

__getattr__, __dir__, __all__ = attach_exports(__name__)
