import site
from glob import glob
from importlib.machinery import PathFinder
from importlib.metadata import distributions

from setuptools import find_packages, setup

# pip cannot tell that a system's OpenCV, or another of PyPI's four builds, is `cv2`, and would install over it.
# Build isolation hides what is installed from sys.path, but not from the interpreter's own site folders.
SITE = [*site.getsitepackages(), site.getusersitepackages()]
OTHER_OPENCV = PathFinder.find_spec("cv2", SITE) and not any(distributions(name="opencv-python-headless", path=SITE))

setup(
    name="dc_ros",
    version="0.1.0",
    description="Dense depth from a camera and a LiDAR, in real time on two CPU cores",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["dc_ros*"]),
    package_data={"dc_ros.completion": ["shipped/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/dc_ros"]),
        ("share/dc_ros", ["package.xml"]),
        ("share/dc_ros/launch", glob("launch/*.launch.py")),
        ("share/dc_ros/config", glob("config/*")),
    ],
    install_requires=[
        *("msgspec", "numba>=0.59", "numpy", "onnx", "onnxruntime>=1.17", "pillow", "psutil", "pyyaml"),
        *("safetensors", "small_gicp", "tqdm"),
        *([] if OTHER_OPENCV else ["opencv-python-headless"]),
    ],
    extras_require={
        "bags": ["rosbags>=0.11"],
        "torch": ["torch"],
        "train": ["h5py", "matplotlib", "scipy", "tensorboard", "torch"],
        "export": ["onnxscript", "torch"],
        "test": ["import-linter", "mypy", "pytest", "ruff", "types-PyYAML"],
    },
    entry_points={"console_scripts": ["completion_node = dc_ros.ros.main:main", "dc-ros = dc_ros.cli:main"]},
)
