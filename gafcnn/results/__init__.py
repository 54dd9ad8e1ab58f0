"""What a run shows its user: baselines, tables, figures and the report."""
