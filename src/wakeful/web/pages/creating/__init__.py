"""Making a task from plain words, a template or a form; changing it; and trying it."""
