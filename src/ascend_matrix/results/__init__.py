"""Records of a run, and the judgements drawn from them."""
