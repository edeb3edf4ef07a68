"""The steps of a suggestion: whom to place, the seats that they need, the cores that those get, and why."""
