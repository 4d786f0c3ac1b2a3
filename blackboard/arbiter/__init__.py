"""Rule files, weighing and learning. Nothing here does I/O."""
