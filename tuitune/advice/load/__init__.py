"""The load model: what each IRQ and thread asks for, and what that comes to under any layout."""
