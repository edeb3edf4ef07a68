"""Compares layouts with the present state under the operator's own workload."""
