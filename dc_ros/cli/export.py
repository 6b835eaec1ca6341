"""dc-ros export"""

from argparse import ArgumentParser, Namespace

from dc_ros.cli.destination import Inputs, add_force
from dc_ros.files import user_path
from dc_ros.recordings import earlier


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", type=user_path, help="the file to write; dc_ros loads it if its name ends in .onnx")
    parser.add_argument("--model", default="base", help="base, tiny, or a weights file")
    add_force(parser)


def run(options: Namespace) -> None:
    import onnxscript  # noqa: F401  (torch's own error would not name the extra)

    from dc_ros.networks.export import export_onnx

    export_onnx(options.model, Inputs(options.model).claim(options.output, options.force, earlier.onnx).path)
    print(f"wrote {options.output}; give it as the model to run it without torch")
