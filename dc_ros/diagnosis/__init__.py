"""Checking a rig from its recording."""
