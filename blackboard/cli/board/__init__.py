"""Commands that read and write the board, and look after its history."""
