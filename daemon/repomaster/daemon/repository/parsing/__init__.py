"""From the text of one file to its definitions, chunks and search terms."""
