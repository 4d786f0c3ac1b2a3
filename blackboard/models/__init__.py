"""Model adapters and routing."""
