"""Histories that come from other tools (`reader`), and ours on their way out (`exporters`)."""
