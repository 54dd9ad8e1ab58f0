"""A trained model whole, without torch: preparation, a backend, the blend and intervals; streams; the checkpoint."""
