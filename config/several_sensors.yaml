# Two cameras, a 3D LiDAR and a 2D one, served by one node. several_sensors.launch.py starts it.
/**/depth_completion:
  ros__parameters:
    cameras: [front, rear]
    lidars: [roof, bumper]  # the first 3D LiDAR that is alive is tracked, and triggers the results
    rear:
      scale: 0.5
