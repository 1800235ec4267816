"""What follows from a person's message or tap. A host loads it only once a channel listens."""
