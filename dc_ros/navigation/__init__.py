"""Obstacles for costmaps: the floor, the ground beyond it, what stands on it, and what has left the view."""
