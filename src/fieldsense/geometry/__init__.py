"""Poses, cameras and warps: mathematics only."""
