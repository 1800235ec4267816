"""Chat services, which listen as well as send. Each is a folder behind `protocol.py`."""
