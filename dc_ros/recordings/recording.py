"""Opening a recording of any kind."""

from dc_ros.files import user_path
from dc_ros.msgs.records import Recording


def open_recording(source: str) -> Recording:
    # Each reader is imported only when needed: rosbags is an extra, and the simulator loads numba.
    if source == "sim":
        from dc_ros.sim.drive import SimulatedDrive

        return SimulatedDrive()
    path = user_path(source)
    if not path.exists():
        raise ValueError(f"{source} does not exist. Give a bag, a KITTI raw drive, or 'sim'")
    if path.is_file() or (path / "metadata.yaml").exists() or any(path.glob("*.db3")) or any(path.glob("*.mcap")):
        from dc_ros.recordings.bags import Bag

        return Bag(path)
    from dc_ros.recordings.kitti_raw import KittiDrive

    drives = sorted(folder.parent for depth in range(3) for folder in path.glob("*/" * depth + "velodyne_points"))
    if len(drives) > 1:
        raise ValueError(f"{source} holds several drives; give one of {', '.join(map(str, drives))}")
    if not drives:
        raise ValueError(f"{source} is neither a bag nor a KITTI raw drive (a folder with velodyne_points)")
    return KittiDrive(drives[0])
