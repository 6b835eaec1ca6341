from glob import glob

from setuptools import find_packages, setup

setup(
    name="dc_ros",
    version="0.2.0",
    description="Dense depth from a camera and a LiDAR, in real time on two CPU cores",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["dc_ros*"]),
    package_data={"dc_ros": ["py.typed"], "dc_ros.completion": ["shipped/*"], "dc_ros.vision": ["head.onnx"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/dc_ros"]),
        ("share/dc_ros", ["package.xml"]),
        ("share/dc_ros/launch", glob("launch/*.launch.py")),
        ("share/dc_ros/config", glob("config/*")),
    ],
    install_requires=[
        "huggingface-hub>=0.26",
        "msgspec>=0.18",
        "numba>=0.59",
        "numpy>=1.22",
        "onnx>=1.15",
        "onnxruntime>=1.17",
        "opencv-python-headless>=4.5.4",
        "pillow>=9.0",
        "psutil>=5.9",
        "pyyaml>=5.4",
        "safetensors>=0.4",
        "tqdm>=4.57",
        # On Arm, onnxruntime 1.19 to 1.26 abort when cores are offline, as in a Jetson's low power modes.
        # Python 3.10 has no later release, and the earlier ones are built for NumPy 1.
        'onnxruntime<1.19; platform_machine == "aarch64" and python_version < "3.11"',
        'numpy<2; platform_machine == "aarch64" and python_version < "3.11"',
        'onnxruntime>=1.27; platform_machine == "aarch64" and python_version >= "3.11"',
    ],
    extras_require={
        "bags": ["rosbags>=0.11.7"],
        "torch": ["torch>=2.6"],
        "train": ["h5py>=3.6", "matplotlib>=3.6", "scipy>=1.8", "tensorboard>=2.12", "torch>=2.6"],
        "export": ["onnxscript>=0.2", "torch>=2.6"],
        "test": [
            "import-linter>=2.1",
            "mypy>=1.10",
            "pytest>=6.2",
            "pytest-xdist>=3.2",
            "ruff>=0.6",
            "scipy>=1.8",
            "types-PyYAML",
            'cyclonedds>=11; platform_machine == "x86_64" and python_version < "3.14"',
        ],
    },
    entry_points={"console_scripts": ["completion_node = dc_ros.ros.main:main", "dc-ros = dc_ros.cli:main"]},
)
