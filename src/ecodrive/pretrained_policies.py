"""The small policies that come with the package."""

from importlib import resources

from ecodrive.rl.policy import Policy

POLICY_NAMES = ("truck", "truck-preview", "bus")


def pretrained(name: str) -> Policy:
    """Load a policy for the default vehicle, trained on synthetic trips and corridors alone.

    Args:
        name: ``"truck"``, ``"bus"``, or ``"truck-preview"``, which needs ``preview="map"`` or ``"exact"``.

    Returns:
        The policy.

    Raises:
        ValueError: For any other name.
    """
    if name not in POLICY_NAMES:
        raise ValueError(f"name must be one of {', '.join(POLICY_NAMES)}, got {name!r}")
    with resources.as_file(resources.files("ecodrive") / "policies" / name) as directory:
        return Policy.load(directory)
