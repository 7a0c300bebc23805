"""Runs kernels on the CPU. It never imports Triton."""
