"""The agents that users construct: an algorithm with its networks, random state and storage."""
