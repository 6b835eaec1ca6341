"""Messages in, messages out, with no rclpy: the path that the node and the offline commands share."""
