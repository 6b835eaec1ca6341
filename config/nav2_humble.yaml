# nav2_costmap.yaml for Humble. Start the collision monitor yourself, and drive the base from cmd_vel_safe:
# docs/navigation.md has the steps.
# Set the LiDAR's topic, robot_radius and the stop zone to your robot's.
# Heights are in odom, which is taken to be planar with the floor at 0, as Nav2's own files take it.
local_costmap:
  local_costmap:
    ros__parameters:
      use_sim_time: false  # Humble's launch files set it only where a file has it
      global_frame: odom
      robot_base_frame: base_link
      robot_radius: 0.3
      rolling_window: true
      width: 14
      height: 14
      resolution: 0.1
      update_frequency: 10.0
      publish_frequency: 2.0
      # Each sensor has a layer of its own, so that neither clears what only the other can see.
      plugins: [lidar_layer, depth_layer, inflation_layer]

      depth_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        min_obstacle_height: -10.0  # the ground is removed already, and may slope down
        max_obstacle_height: 2.0
        observation_sources: marks clear
        marks:
          topic: /depth_completion/marks
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: -10.0
          max_obstacle_height: 2.0
          obstacle_max_range: 6.0
          expected_update_rate: 0.5  # a silent node makes the costmap stale, never clear
        # A ray ends before the nearest mark, and where beams gave no return.
        clear:
          topic: /depth_completion/clear
          data_type: LaserScan
          marking: false
          clearing: true
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0
          raytrace_max_range: 6.5

      # All around the robot. The raw cloud has the ground in it, so each range marks only above a 10 degree ramp.
      lidar_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        max_obstacle_height: 2.0
        observation_sources: lidar_near lidar_middle lidar_far lidar_clearing
        lidar_near:
          topic: /points
          data_type: PointCloud2
          min_obstacle_height: 0.35
          max_obstacle_height: 2.0
          obstacle_max_range: 1.5
        lidar_middle:
          topic: /points
          data_type: PointCloud2
          min_obstacle_height: 0.6
          max_obstacle_height: 2.0
          obstacle_max_range: 3.0
        lidar_far:
          topic: /points
          data_type: PointCloud2
          min_obstacle_height: 1.15
          max_obstacle_height: 2.0
          obstacle_max_range: 6.0
        # A source drops points outside its heights before it traces rays, so clearing needs one of its own.
        lidar_clearing:
          topic: /points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0
          raytrace_max_range: 6.5
          expected_update_rate: 0.5

      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.55

# On a stale costmap Humble's controller only stops sending commands. This timeout is what then stops the robot.
velocity_smoother:
  ros__parameters:
    use_sim_time: false
    velocity_timeout: 0.3

collision_monitor:
  ros__parameters:
    use_sim_time: false
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel  # where Humble's bringup puts both the smoother and the behaviours
    cmd_vel_out_topic: cmd_vel_safe
    source_timeout: 0.5  # Humble ignores a silent source, and does not stop for it
    polygons: [stop_zone]
    stop_zone:
      type: polygon
      points: [0.7, 0.35, 0.7, -0.35, 0.0, -0.35, 0.0, 0.35]  # x, y, x, y; each needs its decimal point
      action_type: stop
      max_points: 2
    observation_sources: [marks, lidar]
    marks:
      type: pointcloud
      topic: /depth_completion/marks
      min_height: -1.0
      max_height: 2.0
    lidar:
      type: pointcloud
      topic: /points
      min_height: 0.2
      max_height: 2.0
