"""What a check is made of: its record, what it receives, what it finds, and how `repro` shows that."""
