"""Core-to-core latency: the probe, the matrix and the heatmap."""
