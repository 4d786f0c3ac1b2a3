"""Proposing ideas, and ranking them."""
