"""Commands that review, brainstorm and decide."""
