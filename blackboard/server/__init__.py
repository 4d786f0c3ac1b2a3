"""The server: the catalogue of operations, and HTTP over it."""
