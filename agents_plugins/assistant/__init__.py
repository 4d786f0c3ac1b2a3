"""A person's own agent, and the planner that it shares its planning with."""
