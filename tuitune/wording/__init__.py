"""Text that the TUI and the commands both show."""
