"""Reads which NUMA nodes hold memory, and whose it is."""
