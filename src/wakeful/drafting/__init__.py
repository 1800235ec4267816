"""From plain words to a proposed task: what the model is told, and what it is held to."""
