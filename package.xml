<?xml version="1.0"?>
<package format="3">
  <name>dc_ros</name>
  <version>0.2.0</version>
  <description>Dense depth from a camera and a LiDAR, in real time on two CPU cores</description>
  <maintainer email="maintainers@example.com">The dc_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>ros2run</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>

  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-psutil</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-venv</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <!--
    requirements-robot.txt installs these into a venv. rosdep would use the system's pip, or a numba that is too old,
    so it takes them only on request. It has no keys for msgspec, onnx and safetensors, which are needed too.
    Nor can it hold onnxruntime to the releases that run on Arm, which requirements-robot.txt names.
  -->
  <exec_depend condition="$DC_ROS_SYSTEM_PIP == 1">python3-numba</exec_depend>
  <exec_depend condition="$DC_ROS_SYSTEM_PIP == 1">python3-onnxruntime-pip</exec_depend>
  <exec_depend condition="$DC_ROS_SYSTEM_PIP == 1">python3-rosbags-pip</exec_depend>

  <test_depend>cv_bridge</test_depend>
  <test_depend>launch_xml</test_depend>
  <test_depend>message_filters</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-scipy</test_depend>
  <test_depend>tf2_ros_py</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
