"""Enforces a policy with the operating system: Landlock, namespaces and seccomp, or Seatbelt."""
