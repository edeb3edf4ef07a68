"""The cpusets of units and containers, and all that a change of one disturbs."""
