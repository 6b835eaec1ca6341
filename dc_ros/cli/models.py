"""dc-ros models"""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from dc_ros.cli.tables import table
from dc_ros.completion import weights_file
from dc_ros.imports import extra_for

SHIPPED = {"base": "the default", "tiny": "for small boards"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Train a family with: dc-ros train --family NAME"


def run(options: Namespace) -> None:
    rows = [
        _row(name, "shipped", text, weights_file.read(weights_file.locate(name)).parameters)
        for name, text in SHIPPED.items()
    ]
    rows.append(_row("morphological", "shipped", "a classical fill", 0))
    if not find_spec("torch"):
        print(f"{table(rows)}\n\nListing the families {extra_for('torch')}")
        return
    from dc_ros.networks.families import FAMILIES

    for name, entry in FAMILIES.items():
        rows.append(_row(name, entry.group, entry.mechanism, sum(p.numel() for p in entry.build().parameters())))
    print(table(rows))


def _row(name: str, kind: str, what: str, parameters: int) -> dict[str, str]:
    return {"name": name, "kind": kind, "what": what, "parameters": f"{parameters:,}"}
