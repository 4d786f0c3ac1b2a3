"""Reading rule files: YAML with the place of each value, layers, checks and example cases."""
