"""Terrain from sound, as a task of the training job."""
