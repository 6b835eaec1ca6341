from dc_ros.learning.losses import depth
LOSSES = {f.__name__: f for f in (depth.l1, depth.log_l1, depth.rmse, depth.uncertainty)}
