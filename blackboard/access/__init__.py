"""People, spaces, agents and their tokens."""
