"""Encoders, and the actor and critic built around them."""
