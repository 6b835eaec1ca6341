"""Cameras, transforms, projection and motion compensation."""
