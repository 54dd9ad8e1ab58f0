"""Regression and classification: each owns its batches, loss, prediction and scores."""
