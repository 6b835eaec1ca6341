"""dc-ros models"""

from argparse import ArgumentParser, Namespace

from dc_ros.cli.tables import table
from dc_ros.networks import weights
from dc_ros.networks.families import FAMILIES

SHIPPED = {"base": "the default", "tiny": "for small boards"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Train a family with: dc-ros train --family NAME"


def run(options: Namespace) -> None:
    entries = [(name, "shipped", text, weights.load(name).model) for name, text in SHIPPED.items()]
    entries += [(name, entry.group, entry.mechanism, entry.build()) for name, entry in FAMILIES.items()]
    rows = [
        {"name": name, "kind": kind, "what": text, "parameters": f"{sum(p.numel() for p in model.parameters()):,}"}
        for name, kind, text, model in entries
    ]
    rows.insert(
        len(SHIPPED), {"name": "morphological", "kind": "shipped", "what": "a classical fill", "parameters": "0"}
    )
    print(table(rows))
