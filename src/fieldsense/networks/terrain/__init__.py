"""Networks that tell terrain from sound."""
