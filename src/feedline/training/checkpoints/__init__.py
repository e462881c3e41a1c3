"""The run's folder, and what is saved in it to resume from."""
