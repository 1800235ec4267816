"""Pairing with other machines, asking them, and answering them."""
