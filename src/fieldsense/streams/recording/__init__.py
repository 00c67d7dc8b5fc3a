"""A whole bag as frames, poses and sound."""
