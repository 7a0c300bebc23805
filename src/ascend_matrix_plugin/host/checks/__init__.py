"""What listens to a running kernel. A check sees accesses and flags, and knows nothing of the operations."""
