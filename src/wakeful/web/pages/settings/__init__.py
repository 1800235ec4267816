"""Settings for models, channels, secrets and access, and the first-run page."""
