"""The readers, by family."""
