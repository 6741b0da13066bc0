"""An electric bus on a signalised corridor: its physics, envs, baselines, logs and evaluation.

In this package, "the bus paper" is *A Multi-Objective Reinforcement Learning Framework for Energy-Efficient Electric
Bus Operations*.
"""

from ecodrive.core.lazy import attach_exports

__getattr__, __dir__, __all__ = attach_exports(__name__)
