"""Bags, KITTI drives and the simulator as timed messages, and where offline results go."""
