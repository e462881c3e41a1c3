"""Step to stage to source, record and seed. Integer arithmetic; no I/O and no torch."""
