"""The knobs of network interfaces and VFs."""
