"""Checks of an installed stack that need no device."""
