"""How an operation reaches paired devices. `operations/devices/` pairs them, and answers them."""
