"""The verbs, for terrain."""
