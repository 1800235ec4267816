"""Wakeful beside Hermes Agent. See docs/benchmarks.md."""
