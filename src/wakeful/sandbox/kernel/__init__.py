"""How the operating system holds a command to its policy."""
