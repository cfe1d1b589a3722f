"""The file tools: reading, listing, searching and editing."""
