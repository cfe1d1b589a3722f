"""Language and embedding models. Only this package touches a provider's SDK."""
