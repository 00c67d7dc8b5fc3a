"""Labelled recordings, and the noise to mix into them."""
