"""Lock, install and reuse the environment of a stack."""
