"""Findings and suggestions: pure functions of inventory, rates and latency."""
