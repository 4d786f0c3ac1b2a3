"""Work that agents share out: tasks, their plans, and the steps that agents take."""
