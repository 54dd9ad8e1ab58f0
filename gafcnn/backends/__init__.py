"""What runs a predictor's networks. Each backend takes and returns NumPy arrays."""
