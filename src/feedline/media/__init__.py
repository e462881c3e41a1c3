"""Bytes to arrays: images, video, flow and depth, and the cache of decoded pixels."""
