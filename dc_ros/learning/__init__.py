"""Losses, metrics, training, adaptation and the model families."""
