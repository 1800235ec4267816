"""Pairing with other machines, and answering their calls."""
