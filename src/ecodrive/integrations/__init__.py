"""Adapters for other libraries. Each needs its extra."""

from ecodrive.core.lazy import attach_exports

__getattr__, __dir__, __all__ = attach_exports(__name__)
