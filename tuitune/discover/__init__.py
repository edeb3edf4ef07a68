"""Reads a system into an inventory."""
