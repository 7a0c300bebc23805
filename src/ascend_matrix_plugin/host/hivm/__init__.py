"""Executes what the Ascend compiler produced: HIVM operations over the chip's memories, with NumPy."""
