"""A trial of the staged layout."""
