"""Measures Drover beside its peers, on this machine and over loopback alone.

Each suite is a package with a `SUITE` (see suite.py), listed in __main__.py. Its docstring gives
its method, which `./dev bench SUITE --help` prints.
"""
