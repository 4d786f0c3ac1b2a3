"""What claims rest on: checking evidence, and following it when it changes."""
