"""From a queued run to its settlement."""
