"""Starts and talks to the real programs that the black-box tests exercise."""
