"""Cameras and LiDARs: their settings, intrinsics and extrinsics."""
