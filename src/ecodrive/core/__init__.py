"""Building blocks that know no vehicle and no learning algorithm."""
