"""The one door to the operating system, live or in memory."""
