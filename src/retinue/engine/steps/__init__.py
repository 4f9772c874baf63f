"""What a task does in one step: a turn of its model, or the calls of that turn."""
