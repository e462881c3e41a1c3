"""Matrices, views of tiles, and painting them with one resample."""
