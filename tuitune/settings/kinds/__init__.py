"""The kinds of setting, by their table in a layout file."""
