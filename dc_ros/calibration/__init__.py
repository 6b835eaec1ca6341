"""The estimator of extrinsics and time offset, behind calibrate, check and the node's watcher."""
