"""Run one cell, and many."""
