"""Tasks from plain words: a model proposes, and a person confirms."""
