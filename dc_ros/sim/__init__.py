"""A ray-cast world of boxes, ellipsoids and cylinders, seen by a camera and a LiDAR. World z is up."""
