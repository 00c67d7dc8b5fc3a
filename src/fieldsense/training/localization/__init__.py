"""Mapping, and the training of pose regressors."""
