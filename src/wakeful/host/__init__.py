"""The host process: it puts the parts together, and holds the home."""
