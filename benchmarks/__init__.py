"""Measurements beside a peer. Run them from the repository root, with nothing else running."""
