"""From a raw reading to a network's input."""
