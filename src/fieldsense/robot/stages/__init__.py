"""One stage a task: readings in, its model's answers out as messages."""
