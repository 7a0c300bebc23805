"""For each fault, by its id: a check of any code, and the rewrite that must pass it."""
