"""Opening a recording of any kind."""

from dc_ros.files import user_path
from dc_ros.msgs.records import Recording
from dc_ros.recordings.bag_parts import ROS1, ROS2, files_in


def open_recording(source: str) -> Recording:
    # Each reader is imported only when needed: rosbags is an extra, and the simulator loads numba.
    if source == "sim":
        from dc_ros.sim.drive import SimulatedDrive

        return SimulatedDrive()
    path = user_path(source)
    if not path.exists():
        raise ValueError(f"{source} does not exist. Give a bag, a KITTI raw drive, or 'sim'")
    drives = []
    if path.is_dir() and not ((path / "metadata.yaml").exists() or files_in(path, ROS2)):
        drives = sorted(folder.parent for depth in range(3) for folder in path.glob("*/" * depth + "velodyne_points"))
        if not (drives or files_in(path, ROS1)):  # kitti2bag leaves its ROS 1 bag beside the drive
            raise ValueError(f"{source} is neither a bag nor a KITTI raw drive (a folder with velodyne_points)")
    if len(drives) > 1:
        raise ValueError(f"{source} holds several drives; give one of {', '.join(map(str, drives))}")
    if drives:
        from dc_ros.recordings.kitti_raw import KittiDrive

        return KittiDrive(drives[0])
    from dc_ros.recordings.bags import Bag

    return Bag(path.parent if path.name == "metadata.yaml" else path)
