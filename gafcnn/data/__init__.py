"""From a file to scaled series: readers, time axis, split, filling, scaling and windows."""
