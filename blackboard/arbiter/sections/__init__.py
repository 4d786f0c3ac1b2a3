"""What a rule file can say. ``rules`` is the whole, and the other modules are its parts."""
