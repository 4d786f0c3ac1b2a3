"""The shipped rule files, installed as data under ``blackboard.shipped_rules``."""
