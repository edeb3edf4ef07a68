"""Netlink, through pyroute2. Importing these modules is slow."""
