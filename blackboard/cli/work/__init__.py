"""Commands that run agents, and give them work and memory."""
