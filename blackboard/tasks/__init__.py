"""Work that agents share out: tasks and their steps, messages, and the loops that either can fall into."""
