"""Networks that find what moves."""
