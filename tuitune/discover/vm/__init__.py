"""Finds virtual machines, and what their threads do."""
