"""Who may ask for what: tokens, sign-ins, and the limits on each kind of caller."""
