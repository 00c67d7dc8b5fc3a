"""Networks that tell where a frame was taken."""
