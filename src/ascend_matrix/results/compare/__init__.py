"""Two results side by side: pairing, differences, the release gate and bisection."""
