"""Reads and writes layout files."""
