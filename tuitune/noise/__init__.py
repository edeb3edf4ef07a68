"""What disturbs a CPU."""
