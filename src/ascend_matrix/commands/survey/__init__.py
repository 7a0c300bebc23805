"""What `init` finds out about the project in the working folder."""
