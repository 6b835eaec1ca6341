"""A planar LiDAR alone."""

import numpy as np
import pytest
from halls import PERSON, drive, hall, recorded
from support import Recorded, serve

from dc_ros.geometry.rigid import BODY_FROM_OPTICAL, apply, from_euler, invert, rotation_vector
from dc_ros.sim.route import Route
from dc_ros.sim.scene import BOX
from dc_ros.world.poses import Tracking
