"""The Latency tab."""
