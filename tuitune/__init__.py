"""See and move IRQs, NIC queues and VM threads across the cores of a Linux host, with undo."""
