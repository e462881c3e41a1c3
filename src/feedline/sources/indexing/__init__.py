"""Listings and annotations, packed in arrays and kept between runs."""
