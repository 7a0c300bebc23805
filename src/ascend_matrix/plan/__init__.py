"""From matrix.toml to stacks, variants and cells."""
