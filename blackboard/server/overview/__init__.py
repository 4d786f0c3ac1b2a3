"""What agents are doing, how long things take, and what is stuck, in the caller's spaces."""
