"""The editor for NIC, VF, CPU and host settings."""
