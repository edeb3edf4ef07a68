"""The Map tab: the machine, what runs on it, and moving things."""
