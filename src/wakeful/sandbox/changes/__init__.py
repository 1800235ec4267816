"""Records what confined runs changed: to show it, to undo it, and to hold it for approval."""
