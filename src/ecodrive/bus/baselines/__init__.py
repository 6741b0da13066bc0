"""Controllers that do not learn. They use the same physics and safety layer as learned policies."""
