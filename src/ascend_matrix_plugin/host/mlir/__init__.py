"""The one reader of IR."""
