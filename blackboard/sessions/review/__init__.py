"""Reviewing a document against a checklist, version after version."""
