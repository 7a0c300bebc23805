"""What happened: the records of a run, and how they are stored."""
