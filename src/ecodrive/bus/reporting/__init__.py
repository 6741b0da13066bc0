"""A self-contained HTML report of what a policy saves on a route."""
