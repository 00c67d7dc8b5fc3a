"""Senses for mobile robots."""
