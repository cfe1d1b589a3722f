"""Which files of a folder are worth reading, and their text."""
