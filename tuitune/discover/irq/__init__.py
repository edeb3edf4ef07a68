"""Reads IRQs, and finds the queue that each one serves."""
