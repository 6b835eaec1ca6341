"""What the camera measures alone: tracked points, and the floor and what stands on it."""
