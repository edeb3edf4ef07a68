"""The Findings tab, and the dialog that suggests a layout."""
