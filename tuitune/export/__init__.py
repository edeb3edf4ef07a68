"""Layouts as scripts, units, hooks, XML and playbooks."""
