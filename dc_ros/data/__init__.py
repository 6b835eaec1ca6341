"""Data sets, bags and the simulator."""
