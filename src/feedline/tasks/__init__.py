"""The model side of each task: loss, metrics and prediction."""
