"""Opening a plan's data, and what the log says of it."""
