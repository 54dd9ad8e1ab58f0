"""A trained model whole: its preprocessing, weights and intervals, and its checkpoint."""
