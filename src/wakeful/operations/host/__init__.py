"""The host as a whole: its state, settings, secrets and spending."""
