"""Each setting's declaration, and the kernel values behind it."""
