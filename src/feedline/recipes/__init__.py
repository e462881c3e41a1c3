"""The data side of each task: its transforms, its fit and the fields of its batches."""
