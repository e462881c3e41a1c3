"""The data side of a task: from a record to a view, and from views to a batch."""
