"""Reads network interfaces and the PCI functions behind them."""
