"""`--changed`: the tests that the files changed since a git ref can affect."""
