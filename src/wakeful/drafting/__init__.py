"""For `task draft` and `task discuss`: the model's instructions, and checks of its proposals."""
