"""pytest's side: which tests run, what became of each, and the stream of results."""
