"""Tuples: putting them, matching them to templates, and handing each to one taker."""
