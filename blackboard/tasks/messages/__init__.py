"""Messages between agents, and the loops that agents can fall into by answering each other."""
