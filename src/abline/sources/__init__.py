"""Frames, files, iterators and clusters as batches that can be read again. Nothing here knows statistics."""
