"""Shell commands: how they are started, left running and allowed."""
