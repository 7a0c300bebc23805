"""What a record means: expectations, verdicts and the exit status."""
