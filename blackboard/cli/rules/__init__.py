"""``blackboard rules``."""
