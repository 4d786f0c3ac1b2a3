"""What people and agents remember: items on the board, and an index that follows them."""
