"""The Devices tab: interfaces and CPUs, with their figures."""
