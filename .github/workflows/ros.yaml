# This workflow has not yet been run. It passes actionlint, and follows the README's route for a robot.
name: ROS 2

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  colcon:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, kilted, lyrical]
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size=1g
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/dc_ros
      - name: Install
        run: |
          apt-get update && rosdep update
          rosdep install --from-paths src --ignore-src -y
          python3 -m venv --system-site-packages .venv && touch .venv/COLCON_IGNORE
          .venv/bin/pip install -r src/dc_ros/requirements-robot.txt h5py matplotlib onnxscript tensorboard torch
      - name: Build and test
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash" && source .venv/bin/activate
          python -m colcon build && source install/setup.bash
          python -m dc_ros prepare
          python -m colcon test --event-handlers console_direct+ --return-code-on-test-failure
