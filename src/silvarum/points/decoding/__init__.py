"""Decoding LAZ in other processes, since lazrs holds the GIL."""
