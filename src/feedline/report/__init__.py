"""Pictures of batches, plots and the run's page."""
