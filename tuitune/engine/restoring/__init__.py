"""Puts originals back, with all that a write has reset or handed down."""
