"""The verbs, for motion."""
