"""The operations, one module to a subject. Each module has a ``feature``, which the catalogue finds."""
