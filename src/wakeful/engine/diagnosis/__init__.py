"""Finding out why work did not happen, or will not. Nothing here changes or sends anything."""
