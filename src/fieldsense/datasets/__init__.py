"""Data set descriptions, layouts and the generated world."""
