"""Which of a recording's topics belong to the robot that was asked for."""

from collections.abc import Mapping
from os.path import commonpath
from pathlib import PurePosixPath

from dc_ros.msgs import messages
from dc_ros.recordings.recording import Recording

KITTI_CAMERA = "/kitti/camera_color_left/"
KINDS = {"image": (messages.IMAGE, messages.COMPRESSED), "points": (messages.CLOUD,), "camera_info": (messages.INFO,)}
Given = Mapping[str, str | None]


def choose_sensors(recording: Recording, given: Given) -> dict[str, str]:
    """The image's and the cloud's topic, found by type unless `given`."""
    anchor = "/" + (given.get("image") or given.get("points") or "").lstrip("/")
    kitti = [name for name in _of_role(recording, "image") if name.startswith(KITTI_CAMERA)]
    image = _choose(recording, "image", given, kitti or _closest(_of_role(recording, "image"), anchor))
    points = _choose(recording, "points", given, _closest(_of_role(recording, "points"), image))
    return {"image": image, "points": points}


def choose_info(recording: Recording, given: Given, image: str) -> str:
    infos = _of_role(recording, "camera_info")
    sibling = str(PurePosixPath(image.removesuffix("/compressed")).parent / "camera_info")
    return _choose(recording, "camera_info", given, [sibling] if sibling in infos else _closest(infos, image))


def choose_transforms(recording: Recording, sensors: Mapping[str, str]) -> dict[str, str]:
    """The role of each TF topic to read. Two robots use the same frame names, so their TF is never merged."""
    names = [name for name, topic in recording.topics.items() if topic.kind == messages.TF and topic.messages]
    robots = {_namespace(name) for name in names if name.endswith(("/tf", "/tf_static"))}
    if not robots:
        return {name: "tf_static" if name.endswith("tf_static") else "tf" for name in names}
    owners = {max((n for n in robots if topic.startswith(f"{n}/")), key=len, default="") for topic in sensors.values()}
    if len(owners - {""}) > 1:
        raise ValueError(f"{sensors['image']} and {sensors['points']} are on different robots, each with its own TF")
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


def _closest(names: list[str], topic: str) -> list[str]:
    """Those that share the most namespaces with the topic, if any does."""
    shared = {name: len(commonpath([name, topic])) for name in names}
    return [name for name in names if shared[name] == max(shared.values()) > 1]


def _choose(recording: Recording, role: str, given: Given, preferred: list[str]) -> str:
    option, found = "--" + role.replace("_", "-"), _of_role(recording, role)
    names = preferred or found
    names = [name for name in names if recording.topics[name].messages] or names
    if wanted := given.get(role):
        names = ["/" + wanted.lstrip("/")]
        if names[0] not in found:
            raise ValueError(
                f"{option} {wanted} is not in the recording with that type; it has: {', '.join(found) or 'none'}"
            )
    if not names:
        fix = "; give camera.calibration in a parameter file" if role == "camera_info" else ""
        raise ValueError(f"the recording has no {role} topic{fix}. Its topics: {', '.join(recording.topics) or 'none'}")
    if len(names) > 1:
        raise ValueError(f"several topics could be {role}; choose with {option}: {', '.join(names)}")
    if not recording.topics[names[0]].messages:
        raise ValueError(
            f"topic {names[0]} is empty: it has no messages. Check its driver and its QoS, and record again"
        )
    return names[0]
