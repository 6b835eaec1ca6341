# Every parameter of 0.1.0 but camera.calibration, away from its default.
depth_completion:
  ros__parameters:
    model: tiny
    device: cpu
    threads: 1
    image_transport: compressed
    camera:
      image: rectified
      baseline: tf
      frame: front_optical
      kitti_index: 3
      scale: 0.5
    lidar:
      extrinsics: "0 -0.2 -0.25 0.5 -0.5 0.5 0.5"
    sync:
      tolerance: 0.04
      wait: 0.02
    motion:
      frame: none
    depth:
      min_range: 10
      max_range: 40.0
      max_relative_sigma: 1.0
      encoding: 16UC1
    points:
      layout: xyzirc
    obstacles:
      range: 20.0
      voxel: 0.5
