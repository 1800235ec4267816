"""Wakeful beside Hermes Agent and OpenClaw. See docs/benchmarks.md."""
