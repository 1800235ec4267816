"""What the built-in reviews read, the few things that they can do, and undoing those."""
