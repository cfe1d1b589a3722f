"""Answering from an index: ranked files, excerpts, the map, symbols and references."""
