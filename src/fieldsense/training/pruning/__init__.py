"""Removing channels from a trained network."""
