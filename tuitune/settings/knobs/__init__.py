"""A knob is one value in the kernel that can be read, written and named in the journal."""
