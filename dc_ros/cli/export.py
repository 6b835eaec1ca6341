"""dc-ros export"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dc_ros.cli.options import add_force, check_output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", type=Path, help="the .onnx file to write")
    parser.add_argument("--model", default="base", help="base, tiny, or a weights file adapted from them")
    add_force(parser)


def run(options: Namespace) -> None:
    import onnxscript  # noqa: F401  (torch's own error would not name the extra)

    from dc_ros.completion.export import export_onnx

    check_output(options.output, options.force)
    export_onnx(options.model, options.output)
    print(f"wrote {options.output}; docs/performance.md shows how to feed it")
