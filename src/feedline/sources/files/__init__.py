"""Finding and reading the files that a layout is made of."""
