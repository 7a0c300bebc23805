"""Turns the linalg IR that triton-ascend emits into native code."""
