"""The processes that make batches ahead, and the memory that they travel in."""
