"""Reads processes and threads."""
