"""From two frames to what tells a moving thing from a still one."""
