"""What to do: the faults behind failures, and the ranking of stacks."""
