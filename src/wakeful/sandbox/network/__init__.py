"""The hosts that a run may reach, and the proxy that its commands reach them through."""
