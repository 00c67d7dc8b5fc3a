"""The model folder, and one predictor a task."""
