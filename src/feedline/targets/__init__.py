"""One module for each kind of label, which says how it follows the picture."""
