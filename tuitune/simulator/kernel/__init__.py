"""A Linux kernel in memory: its files in their real formats, what it refuses, and counters that follow its state."""
