# A local costmap fed by dc_ros. Heights are in the costmap's global frame, with the floor at 0.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      rolling_window: true
      width: 20
      height: 20
      resolution: 0.1
      update_frequency: 10.0
      publish_frequency: 2.0
      plugins: [obstacle_layer, inflation_layer]
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        max_obstacle_height: 2.0
        observation_sources: depth_marking depth_clearing
        depth_marking:
          topic: /depth_completion/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.15
          max_obstacle_height: 2.0
          obstacle_max_range: 10.0
          expected_update_rate: 0.5  # a silent node makes the costmap stale, never clear
        # A source drops points outside its heights before it traces rays, so the floor needs one of its own.
        depth_clearing:
          topic: /depth_completion/obstacles
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -1.0
          max_obstacle_height: 2.0
          raytrace_max_range: 10.5
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.55
