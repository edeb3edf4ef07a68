"""An imitation of Linux, and the demo machines that run on it."""
