"""Judging rules by past questions: explaining, replaying, tuning and simulating."""
