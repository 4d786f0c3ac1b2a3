"""Reaching people and programs outside the board: notices, chat and webhooks.

Their secrets are kept in rows, never in the log, so no read, watch or audit has a path to them.
"""
