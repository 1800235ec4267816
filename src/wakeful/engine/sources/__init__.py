"""The event sources that need a listener. Each only stores events, with `events.receive`."""
