"""Memory in three tiers."""
