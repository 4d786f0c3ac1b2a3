"""The web console: pages rendered on the server, which act only by performing operations."""
