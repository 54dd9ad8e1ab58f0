"""Fitting a model in memory: one loop for every task, and the state that it resumes from."""
