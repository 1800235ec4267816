"""Tasks from plain words: a model proposes a candidate, and a person confirms it."""
