"""Which of a recording's topics belong to the robot that was asked for."""

import logging
from collections.abc import Mapping
from os.path import commonpath
from pathlib import PurePosixPath

from dc_ros.msgs import messages
from dc_ros.msgs.records import Recording
from dc_ros.stream.inputs import input_name
from dc_ros.stream.settings import NODE_NAME, Settings

KITTI_CAMERA = "/kitti/camera_color_left/"
KINDS = {
    "image": (messages.IMAGE, messages.COMPRESSED),
    "points": (messages.CLOUD, messages.SCAN),
    "camera_info": (messages.INFO,),
}
READ = {
    "image": "Images are read from Image and CompressedImage; republish video as one of those",
    "points": "Points are read from PointCloud2, LaserScan and Livox's CustomMsg; "
    "convert packets with the LiDAR's driver, and compressed clouds with point_cloud_transport",
    "camera_info": "Intrinsics are read from CameraInfo",
}
Given = Mapping[str, str | None]


def choose_topics(recording: Recording, settings: Settings, given: Given, namespace: str) -> dict[str, str]:
    """The topic of each of the node's inputs, found by type unless `given`. It is '' where a named sensor has none."""
    anchor = "/" + (given.get("image") or given.get("points") or "").lstrip("/")
    topics = _of_named(recording, settings.cameras, "image", namespace)
    if not topics:
        kitti = [name for name in _of_role(recording, "image") if name.startswith(KITTI_CAMERA)]
        topics["image"] = _choose(recording, "image", given, kitti or _closest(_of_sensors(recording, "image"), anchor))
    for camera, own in settings.each_camera().items():
        image, needed = topics[input_name(camera, "image")], not own.calibration
        info = _choose_info(recording, {} if camera else given, image) if image and needed else ""
        topics[input_name(camera, "camera_info")] = info
    clouds = _solid_first(recording, _of_sensors(recording, "points"))
    preferred = _closest(clouds, next(filter(None, topics.values()))) or clouds
    lidars = _of_named(recording, settings.lidars, "points", namespace)
    return topics | (lidars or {"points": _choose(recording, "points", given, preferred)})


def robot_topic(recording: Recording, given: Given) -> str:
    """One that tells which robot is meant, before its parameters are known. It is '/' if none does."""
    clouds = _solid_first(recording, _of_sensors(recording, "points"))
    chosen = given.get("points") or given.get("image") or (commonpath(clouds) + "/" if clouds else "")
    return "/" + chosen.lstrip("/")


def _of_named(recording: Recording, sensors: tuple[str, ...], role: str, namespace: str) -> dict[str, str]:
    topics = {}
    for sensor in sensors:
        found = [
            name
            for name in _of_sensors(recording, role)
            if f"/{sensor}/" in f"{name}/" and recording.topics[name].messages
        ]
        found = _solid_first(recording, [name for name in found if name.startswith(f"{namespace}/{sensor}/")] or found)
        if f"{namespace}/{sensor}/{role}" in found:  # the one that the node would read
            found = [f"{namespace}/{sensor}/{role}"]
        if len(found) > 1:
            raise ValueError(f"several topics could be the {role} of '{sensor}': {', '.join(found)}")
        topics[input_name(sensor, role)] = "".join(found)
    if missing := [f"/{name.partition('/')[0]}/" for name, topic in topics.items() if not topic]:
        text = f"the recording has no {role} topic under {' or '.join(missing)}"
        if len(missing) == len(sensors):
            raise ValueError(f"{text}. {_contents(recording, role)}")
        logging.warning(f"{text}. {_contents(recording, role)}")
    return topics


def _solid_first(recording: Recording, names: list[str]) -> list[str]:
    """A LaserScan is chosen only where there is nothing else."""
    return [name for name in names if recording.topics[name].kind != messages.SCAN] or names


def _choose_info(recording: Recording, given: Given, image: str) -> str:
    infos = _of_role(recording, "camera_info")
    sibling = str(PurePosixPath(image.removesuffix("/compressed")).parent / "camera_info")
    return _choose(
        recording,
        "camera_info",
        given,
        [sibling] if sibling in infos else _closest(_of_sensors(recording, "camera_info"), image),
    )


def choose_transforms(recording: Recording, sensors: list[str]) -> dict[str, str]:
    """The role of each TF topic to read. Two robots use the same frame names, so their TF is never merged."""
    names = [name for name, topic in recording.topics.items() if topic.kind == messages.TF and topic.messages]
    robots = {_namespace(name) for name in names if name.endswith(("/tf", "/tf_static"))}
    if not robots:
        return {name: "tf_static" if name.endswith("tf_static") else "tf" for name in names}
    owners = {max((n for n in robots if topic.startswith(f"{n}/")), key=len, default="") for topic in sensors}
    if len(owners - {""}) > 1:
        raise ValueError(f"{' and '.join(sensors)} are on different robots, each with its own TF")
    owner = max(owners)
    if owner not in robots:
        if len(robots) > 1:
            raise ValueError(f"the recording has TF in {', '.join(sorted(robots))}, and the sensors are in neither")
        (owner,) = robots
    found = {role: [name for name in (f"{owner}/{role}", f"/{role}") if name in names] for role in ("tf", "tf_static")}
    return {options[0]: role for role, options in found.items() if options}


def namespace_of(transform_topics: Mapping[str, str]) -> str:
    return max(map(_namespace, transform_topics), default="")


def _namespace(topic: str) -> str:
    return topic.rpartition("/")[0]


def _of_role(recording: Recording, role: str) -> list[str]:
    return sorted(name for name, topic in recording.topics.items() if topic.kind in KINDS[role])


def _of_sensors(recording: Recording, role: str) -> list[str]:
    """What our own node published comes last, and its scans never."""
    names = _of_role(recording, role)
    others = [name for name in names if f"/{NODE_NAME}/" not in name]
    return others or [name for name in names if recording.topics[name].kind != messages.SCAN]


def _contents(recording: Recording, role: str) -> str:
    """With every type, since there is no telling all that drivers call their packets."""
    topics = ", ".join(f"{name} ({topic.kind})" for name, topic in recording.topics.items()) or "none"
    return f"Its topics: {topics}. {READ[role]}"


def _closest(names: list[str], topic: str) -> list[str]:
    """Those that share the most namespaces with the topic, if any does."""
    shared = {name: len(commonpath([name, topic])) for name in names}
    return [name for name in names if shared[name] == max(shared.values()) > 1]


def _choose(recording: Recording, role: str, given: Given, preferred: list[str]) -> str:
    option, found = "--" + role.replace("_", "-"), _of_role(recording, role)
    names = preferred or _of_sensors(recording, role)
    names = [name for name in names if recording.topics[name].messages] or names
    if wanted := given.get(role):
        names = ["/" + wanted.lstrip("/")]
        if names[0] in recording.topics and names[0] not in found:
            raise ValueError(f"{option} {wanted} is a {recording.topics[names[0]].kind}. {_contents(recording, role)}")
        if names[0] not in found:
            raise ValueError(f"{option} {wanted} is not in the recording. {_contents(recording, role)}")
    if not names:
        fix = "; give camera.calibration in a parameter file" if role == "camera_info" else ""
        raise ValueError(f"the recording has no {role} topic{fix}. {_contents(recording, role)}")
    if len(names) > 1:
        raise ValueError(f"several topics could be {role}; choose with {option}: {', '.join(names)}")
    if not recording.topics[names[0]].messages:
        raise ValueError(
            f"topic {names[0]} is empty: it has no messages. Check its driver and its QoS, and record again. "
            + _contents(recording, role)
        )
    return names[0]
