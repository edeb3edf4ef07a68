"""Settings other than pins. Each is declared once, in `table`."""
