"""Train vision models in PyTorch from the files you already have."""
