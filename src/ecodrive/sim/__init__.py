"""What the vehicles' simulators share: Gymnasium adapters, features, road load and interpolation."""
