"""The Task Center: pages rendered on the server, over the same operations as the API."""
