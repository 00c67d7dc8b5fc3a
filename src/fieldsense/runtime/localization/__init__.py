"""The localisers."""
