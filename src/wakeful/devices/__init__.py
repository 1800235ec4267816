"""Hosts of one person, paired directly."""
