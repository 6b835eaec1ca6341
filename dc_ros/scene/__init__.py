"""Poses, deskewing, and the memory of sweeps."""
