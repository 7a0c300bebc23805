"""The device as PyTorch sees it."""
