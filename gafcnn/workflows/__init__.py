"""The commands as Python functions: train, evaluate, predict, encode and compare."""
