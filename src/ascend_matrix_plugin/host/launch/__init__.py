"""One launch: its arguments, its executor, and what it touched outside its tensors."""
