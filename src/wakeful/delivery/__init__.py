"""From a settled run to a person: what is said, to whom, and the outbox that sends it."""
