"""Run cells on other hosts: through Ray, in containers, or as the jobs of a CI service."""
