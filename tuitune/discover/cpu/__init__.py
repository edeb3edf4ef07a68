"""Reads the CPUs' topology."""
