# The defaults. docs/node.md describes each.
/**:
  ros__parameters:
    model: base
    device: auto
    encoder: auto
    threads: 2
    image_transport: raw
    cameras: ""
    lidars: ""
    camera:
      image: auto
      baseline: auto
      frame: ""
      calibration: ""
      kitti_index: 2
      watcher: correct
      scale: 1.0
      time_offset: auto
    lidar:
      extrinsics: ""
      deskewed: false
    sync:
      trigger: points
      tolerance: 0.06
      wait: 0.05
    motion:
      frame: auto
    memory:
      seconds: 2.0
    depth:
      min_range: 0.1
      max_range: 120.0
      max_relative_sigma: 0.035
      encoding: 32FC1
    points:
      layout: xyzrgb
    obstacles:
      range: 15.0
      voxel: 0.1
    robot:
      frame: auto
      box: ""
    marks:
      min_height: 0.05
      max_slope: 15.0
    scan:
      max_height: 2.0
