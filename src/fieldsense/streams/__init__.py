"""Frames from a folder, a file or a video."""
