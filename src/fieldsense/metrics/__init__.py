"""Scores, one module a task."""
