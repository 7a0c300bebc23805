"""The one place that imports and patches Triton. `patches.py` lists every patch."""
