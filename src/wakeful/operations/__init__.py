"""Everything a caller can ask for, declared once. The API, the CLI and the docs derive from it."""
