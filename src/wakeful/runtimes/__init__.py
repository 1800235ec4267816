"""The runtimes, which execute runs. `protocol` is their interface, and `registry` finds them."""
