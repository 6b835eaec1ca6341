"""Scoring depth, and checking a rig."""
