"""The loop, optimizers, schedules, checkpoints, ranks and the run's folder."""
