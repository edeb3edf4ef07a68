"""Core-to-core latency and trials."""
