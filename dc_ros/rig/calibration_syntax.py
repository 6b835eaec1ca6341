"""YAML, XML and JSON as calibrators write them, and as people join them."""

import json
import re
from functools import reduce
from typing import Any
from xml.etree import ElementTree

import yaml

from dc_ros.rig.calibration_values import Tree

ERRORS = (yaml.YAMLError, json.JSONDecodeError, ElementTree.ParseError)
_LAST_VALUE = r"(: +(?:[-+]?[\d.]+(?:[eE][-+]?\d+)?|true|false)|\])[ \t]*"
_FIRST_LINE = r"(?=\ufeff?(?:[A-Za-z_/][\w/*]*:\s|#|%YAML|---))"


class _MergingLoader(yaml.BaseLoader):
    """Two parameter files that were joined have the same keys at the top, and YAML would keep only the second's."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        pairs = self.construct_pairs(node, deep=True)
        return reduce(_merged, ({key: value} for key, value in pairs), {})


def parsed(text: str) -> Tree:
    text = text.translate({0xFEFF: "", 0xA0: " "})  # a joined file's byte order mark, and a web page's spaces
    if "<opencv_storage>" in text:
        return _branch(ElementTree.fromstring(text.strip())) or {}
    if text.lstrip().startswith("{") and '"' in text:
        return json.loads(re.sub(r"(?m)(^|\s)//[^\"\n]*$", "", text), parse_float=str, parse_int=str)  # OpenCV comments
    text = re.sub(r"(?m)^%YAML.*", "", text)  # OpenCV's first line is not YAML
    return reduce(_merged, (tree for tree in yaml.load_all(text, _MergingLoader) if isinstance(tree, dict)), {})


def with_lost_newlines(text: str) -> str:
    """`cat` puts a file's first line on the last line of one that has no newline at its end."""
    return re.sub(_LAST_VALUE + _FIRST_LINE, "\\1\n", text)


def _branch(node: ElementTree.Element) -> Any:
    return {child.tag: _branch(child) for child in node} if len(node) else (node.text or "").strip()


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new
