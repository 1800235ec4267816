"""Tasks in bulk and from files: apply, export, import and templates."""
