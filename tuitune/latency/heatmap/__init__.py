"""A latency matrix as a picture, for a terminal or an SVG file."""
