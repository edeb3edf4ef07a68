"""Names the systemd units and containers that processes run in."""
