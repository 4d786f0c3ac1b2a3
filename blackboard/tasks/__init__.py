"""Plans, routing and messages."""
