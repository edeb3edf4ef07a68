"""Immutable values: CPU sets, topology, inventory, selectors and layouts."""
