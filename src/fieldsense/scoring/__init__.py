"""Running a model over labelled frames, one module a task."""
