"""ROS messages as typed values, decoded once at the door, and results as messages."""
