"""What clients store: entries and files, and the checks on them."""
