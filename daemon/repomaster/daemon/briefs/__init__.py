"""What other assistants are told of the past. See docs/assistants.md."""
