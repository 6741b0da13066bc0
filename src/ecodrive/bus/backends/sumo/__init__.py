"""The SUMO back end. It needs the ``sumo`` extra."""
