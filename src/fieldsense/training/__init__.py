"""One training loop, an objective a task, and export."""
