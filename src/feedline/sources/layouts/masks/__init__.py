"""Images with a class for each pixel: in a mask file, or as outlines."""
