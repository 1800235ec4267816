"""Tasks as files: Wakeful's own, and other schedulers'."""
