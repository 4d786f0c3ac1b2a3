"""The rules in force on a board, their versions, and what is learnt from past decisions."""
