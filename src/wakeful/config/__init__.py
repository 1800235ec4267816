"""What the owner keeps in the home folder: settings and secrets."""
