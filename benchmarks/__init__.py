"""Benchmarks. ``scripts/bench`` runs them, and each also runs alone as ``python -m benchmarks.NAME``."""
