"""The Model Context Protocol: a few tools drawn from the catalogue, served by the official SDK."""
