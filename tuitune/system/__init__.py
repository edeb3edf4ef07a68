"""All access to the operating system, live or in memory."""
