"""Runs the chip's bitcode on the host: the vendor's template library, with our own code for the chip's instructions."""
