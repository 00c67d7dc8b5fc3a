"""Sequences with masks of what moves."""
