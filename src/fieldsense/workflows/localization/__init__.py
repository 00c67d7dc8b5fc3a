"""The verbs, for localisation."""
