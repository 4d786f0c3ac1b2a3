"""Splitting documents and ranking passages. Public, and free of I/O."""
