"""Machines from elsewhere: captures, archives, sysroots and pastes."""
