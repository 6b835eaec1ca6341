"""Data sets with ground truth."""
