"""The YAML groups that compose a run."""
