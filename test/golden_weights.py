"""Format-1 weights that are too large to store, made again from their shapes."""

import json

import numpy as np
import safetensors.numpy


def write_family(path, family, shapes):
    rng, tensors = np.random.RandomState(0), {}  # NumPy promises that this generator never changes
    for name, shape in sorted(shapes.items()):
        if name.endswith("num_batches_tracked"):
            tensors[name] = np.array(1, np.int64)
        elif len(shape) > 1:
            tensors[name] = (rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float16)
        else:
            middle = 1 if name.endswith(("weight", "running_var")) else 0
            tensors[name] = np.array(rng.normal(middle, 0.1, shape), np.float32 if "running" in name else np.float16)
    header = {"dc_ros_format": "1", "architecture": json.dumps({"family": family}), "recipe": "{}"}
    safetensors.numpy.save_file(tensors, path, header)
    return path
