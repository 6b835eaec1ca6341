"""Sparse depth and an image in; dense depth, sigma and trust out."""
