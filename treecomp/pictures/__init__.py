"""Pictures of trees, plots and the report."""
