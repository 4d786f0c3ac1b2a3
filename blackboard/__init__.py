"""A coordination server for teams of people and their AI agents."""
