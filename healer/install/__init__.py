"""Putting healer on a host: its files, its account and its token.

`healer setup` does this after a pip install, and the packages are built from the same files.
"""
