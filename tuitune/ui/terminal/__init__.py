"""Getting frames to a real terminal: few bytes, any character set, and a clean exit."""
