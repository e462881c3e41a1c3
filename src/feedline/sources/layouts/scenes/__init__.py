"""Frames with camera poses."""
