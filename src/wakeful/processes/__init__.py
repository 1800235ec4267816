"""Child processes: what they are given, what they print, and how they are made to end."""
