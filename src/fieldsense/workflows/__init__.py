"""One function a verb: the Python interface."""
