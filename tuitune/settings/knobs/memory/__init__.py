"""Moves a process's pages between NUMA nodes, and back."""
