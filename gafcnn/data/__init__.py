"""From a Table to series: the time axis, cleaning, features, targets and splits."""
