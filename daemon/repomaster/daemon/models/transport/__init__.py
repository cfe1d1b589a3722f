"""HTTP to a model server: connections, and the events of a reply."""
