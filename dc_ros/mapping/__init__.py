"""A whole drive in one frame: the camera's trajectory, and a map."""
