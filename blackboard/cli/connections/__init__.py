"""Commands that connect other tools."""
