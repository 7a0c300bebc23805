"""The one place that patches Triton."""
