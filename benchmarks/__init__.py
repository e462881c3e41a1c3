"""Measurements of feedline beside its peers. Run each as `python -m benchmarks.NAME`."""
