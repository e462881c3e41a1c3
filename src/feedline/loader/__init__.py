"""Batches, workers and transfer to the device. Knows no particular task."""
