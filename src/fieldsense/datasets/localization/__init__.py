"""Sequences of posed frames."""
