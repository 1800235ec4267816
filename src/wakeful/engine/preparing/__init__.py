"""What a run needs, checked and gathered before it may cost anything."""
