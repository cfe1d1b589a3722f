"""The parsed files of one tree, kept up to date in memory and on disk."""
