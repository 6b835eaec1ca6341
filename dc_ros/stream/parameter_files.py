"""ROS 2 parameter files, read for one node as rcl reads them."""

import logging
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from dc_ros.stream.settings import NODE_NAME


class Block(NamedTuple):
    pattern: str  # of node names, from the root: /**, /robot/depth_completion
    values: dict[str, Any]

    @property
    def namespace(self) -> str:
        return self.pattern.rpartition("/")[0]

    def names(self, node_name: str) -> bool:
        """Whether it is for nodes of that name alone, in whatever namespace."""
        return self.pattern.endswith(f"/{node_name}")

    def applies_to(self, node: str) -> bool:
        wildcards = {"**": r"(/\w+)*", "*": r"/\w+"}
        parts = (wildcards.get(part, "/" + re.escape(part)) for part in self.pattern.split("/")[1:])
        return re.fullmatch("".join(parts), node) is not None


class Parameters(NamedTuple):
    values: dict[str, Any]
    own: set[str]  # the names given to this node alone, which no other node can have a use for


def read_blocks(path: Path) -> list[Block]:
    try:
        content = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from error
    blocks: dict[str, dict[str, Any]] = {}
    for key, value in _flattened(content if isinstance(content, dict) else {}).items():
        node, marker, name = key.partition(".ros__parameters")
        if marker:
            values = blocks.setdefault(re.sub(r"[/.]+", "/", f"/{node}"), {})
            if name:
                values[name[1:]] = value
    return [Block(pattern, values) for pattern, values in blocks.items()]


def for_node(blocks: list[Block], node: str) -> Parameters:
    """`node` is a full name. Later blocks win."""
    name, applying = node.rpartition("/")[2], [block for block in blocks if block.applies_to(node)]
    own = [block for block in applying if block.names(name)]
    if not own and (others := [block.pattern for block in blocks if block.names(name)]):
        logging.warning(f"the parameters under {', '.join(others)} do not apply to {node}; '/**/{name}' would")
    values = {key: value for block in applying for key, value in block.values.items()}
    return Parameters(values, {key for block in own for key in block.values})


def lists_given(arguments: list[str], node: str) -> dict[str, list]:
    """The parameters whose last value on a node's command line, by file or by -p, is a list."""
    blocks = []
    for option, text in pairwise(arguments):
        if option == "--params-file":
            blocks += read_blocks(Path(text))
        elif option in ("-p", "--param") and (rule := re.fullmatch(r"(?s)(?:(\w+):)?(.+?):=(.*)", text)):
            value = yaml.load(rule[3], yaml.BaseLoader) if rule[3].lstrip().startswith("[") else rule[3]
            blocks.append(Block(f"/**/{rule[1]}" if rule[1] else "/**", {rule[2]: value}))
    values = {name: value for block in blocks if block.applies_to(node) for name, value in block.values.items()}
    return {name: value for name, value in values.items() if isinstance(value, list)}


def read_for_robot(path: Path, topic: str, tf_namespace: str) -> tuple[str, Parameters]:
    """The namespace of the node that would serve `topic`, and its parameters.

    A file that is written for one node only is that robot's, unless the topic is plainly another's.
    """
    blocks = [block for block in read_blocks(path) if block.names(NODE_NAME) or block.pattern.endswith("*")]
    if not blocks:
        raise ValueError(f"{path} has no ros__parameters under '/**' or '{NODE_NAME}'")
    written = {re.sub(r"/\*+$", "", block.namespace) for block in blocks} - {""}
    written = {namespace for namespace in written if "*" not in namespace}
    namespace = max((n for n in {*written, tf_namespace} if topic.startswith(f"{n}/")), key=len, default=tf_namespace)
    if not namespace and written and not any(b.names(NODE_NAME) and b.applies_to(f"/{NODE_NAME}") for b in blocks):
        if len(written) > 1:
            raise ValueError(f"{path} is for {', '.join(sorted(written))}; choose a topic in one of them with --points")
        (namespace,) = written
    if not written and any(block.pattern == f"/{NODE_NAME}" for block in blocks):
        namespace = ""
    return namespace, for_node(blocks, f"{namespace}/{NODE_NAME}")


def _flattened(tree: dict, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat.update(
            _flattened(value, f"{prefix}{key}.") if value and isinstance(value, dict) else {prefix + key: value}
        )
    return flat
