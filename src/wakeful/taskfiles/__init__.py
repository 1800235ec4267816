"""Reading and writing task files and templates, and reading other schedulers' job files."""
