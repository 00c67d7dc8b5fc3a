"""What runs on the robot beside the models."""
