"""What the ROS graph offers that could explain a silent input."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.validate_full_topic_name import validate_full_topic_name

from dc_ros.msgs import messages
from dc_ros.stream.inputs import LIDAR_KINDS

KINDS = {messages.IMAGE, messages.COMPRESSED, messages.INFO, messages.TF, *LIDAR_KINDS}
MOST_OF_A_KIND = 10  # each question about a topic's publishers walks the whole graph


class Offers(Mapping[str, list[str]]):
    """The published types of `inputs`, and of other topics that could stand in. ROS is asked only if it is read."""

    def __init__(self, node: Node, inputs: Collection[str]) -> None:
        self._node, self._inputs = node, inputs

    def __getitem__(self, topic: str) -> list[str]:
        return self._kinds[topic]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __len__(self) -> int:
        return len(self._kinds)

    @cached_property
    def _kinds(self) -> dict[str, list[str]]:
        own, asked, found = f"{self._node.get_fully_qualified_name()}/", Counter[str](), {}
        for name, kinds in self._listed():
            if name in self._inputs or (not name.startswith(own) and KINDS.intersection(kinds)):
                asked[kinds[0]] += 1
                if name in self._inputs or asked[kinds[0]] <= MOST_OF_A_KIND:
                    found[name] = self._published(name, kinds)
        return {name: kinds for name, kinds in found.items() if kinds}

    def _listed(self) -> list[tuple[str, list[str]]]:
        try:
            return self._node.get_topic_names_and_types()
        except UnicodeDecodeError:  # plain DDS allows any bytes in a name
            return [(name, [""]) for name in self._inputs]

    def _published(self, name: str, kinds: list[str]) -> list[str]:
        with suppress(InvalidTopicNameException, UnicodeDecodeError):
            validate_full_topic_name(name)
            # rclpy would answer for the topic that the name is remapped to. We do not use this one, so others do.
            if self._node.resolve_topic_name(name) != name:
                return kinds
            return [offer.topic_type for offer in self._node.get_publishers_info_by_topic(name)]
        return []
