"""Readers, which turn a list of files into the items of a series."""
