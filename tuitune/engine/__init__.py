"""Resolves, applies, watches and reverts layouts."""
