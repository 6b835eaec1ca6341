"""dc-ros eval"""

import json
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from dc_ros.cli import options as shared
from dc_ros.cli.destination import Inputs
from dc_ros.cli.tables import table
from dc_ros.completion.completer import DepthCompleter
from dc_ros.completion.frame import Frame
from dc_ros.evaluation.scores import Scores, depth_of
from dc_ros.evaluation.sources import open_scored
from dc_ros.files import replacing, user_path
from dc_ros.recordings import pngs
from dc_ros.stream import pictures

HEADINGS = {
    "rmse_mm": ("RMSE mm", ".0f"),
    "mae_mm": ("MAE mm", ".0f"),
    "irmse_per_km": ("iRMSE 1/km", ".2f"),
    "imae_per_km": ("iMAE 1/km", ".2f"),
    "rel": ("REL", ".4f"),
    **{f"delta{power}": (f"delta {power}", ".4f") for power in (1, 2, 3)},
}
ERROR_MAP_FULL = 0.1  # the relative error that shows as red


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", help=f"a data set (see docs/research.md), KITTI's object layout, {shared.SOURCE_HELP}"
    )
    parser.add_argument(
        "--model", "--models", dest="models", nargs="+", action="extend", help="one or several, to compare"
    )
    parser.add_argument(
        "--lines", nargs="+", type=shared.positive(int), default=[None], help="thin the LiDAR to so many lines"
    )
    parser.add_argument("--split", choices=("train", "val", "test"), default="val", help="where the folder has several")
    parser.add_argument(
        "--samples",
        type=shared.positive(int),
        default=500,
        help="points drawn from the truth, for data with no sparse depth (500)",
    )
    parser.add_argument("--json", action="store_true", help="an object, or a list for several models or --lines")
    parser.add_argument("--error-maps", type=user_path, metavar="FOLDER", help="save a picture of each frame's errors")
    parser.add_argument("--predictions", type=user_path, metavar="FOLDER", help="save depth as KITTI PNGs, to submit")
    parser.add_argument("--plot", type=user_path, metavar="FILE", help="save a plot of error against time")
    shared.add_rig_options(parser, model=False)


def run(options: Namespace) -> None:
    settings = shared.settings_of(options)
    scored = open_scored(
        options.source, options.lines, options.split, options.samples, lambda s: shared.replay_of(s, options)
    )
    models = options.models or [settings.model]
    _check_outputs(options, Inputs.of(options, settings, options.source, *models))
    stems = [Path(model).name.removesuffix(".safetensors").encode(errors="replace").decode() for model in models]
    names = stems if len(set(stems)) == len(stems) else [f"{index + 1}-{stem}" for index, stem in enumerate(stems)]
    completers = {
        name: DepthCompleter(model, settings.device, settings.threads)
        for name, model in zip(names, models, strict=True)
    }
    errors: dict[tuple[str, int | None], Scores] = defaultdict(Scores)
    seconds = defaultdict(list)
    for frames in tqdm(scored.frames, total=scored.total, unit="frame", mininterval=1, leave=False):
        for name, completer in completers.items():
            for lines, frame in zip(options.lines, frames, strict=True):
                if not frame.sparse.any():
                    continue
                began = time.perf_counter()
                depth = depth_of(completer, frame)
                seconds[name].append(time.perf_counter() - began)
                if frame.scorable:
                    errors[name, lines].add(depth, frame.truth)
                several = len(models) * len(options.lines) > 1
                _save(options, Path(f"{name}-{lines or 'all'}" * several, f"{frame.name}.png"), frame, depth)
    if not errors:
        if options.predictions and seconds:
            print(f"no ground truth to score; the predictions are in {options.predictions}")
            return
        raise ValueError(
            f"{options.source} has no frame with both returns and a truth; --predictions saves depth without scoring"
        )
    rows = [
        {"model": name, "lines": lines, "measure": scored.measure, "frames": len(each.rows), **each.mean}
        | {"parameters": completers[name].parameters, "time_ms": 1000 * float(np.median(seconds[name]))}
        for (name, lines), each in errors.items()
    ]
    print(json.dumps(rows if len(rows) > 1 else rows[0], indent=2) if options.json else _report(rows))
    if options.plot:
        _plot(rows, _plot_file(options.plot))


def _check_outputs(options: Namespace, inputs: Inputs) -> None:
    folders = [folder.resolve() for folder in (options.predictions, options.error_maps) if folder]
    if len(set(folders)) < len(folders):
        raise ValueError("--predictions and --error-maps name their files alike, so each needs its own folder")
    for folder in folders:
        inputs.check_pictures(folder)
    if options.plot:
        inputs.check_picture(_plot_file(options.plot))


def _plot_file(path: Path) -> Path:
    return path if path.suffix else path.with_suffix(".png")


def _save(options: Namespace, name: Path, frame: Frame, depth: np.ndarray) -> None:
    if options.predictions:  # the benchmark reads 0 as a gap
        pngs.write_depth(options.predictions / name, depth.clip(1 / pngs.KITTI_UNITS, 255))
    if options.error_maps and frame.truth is not None:
        known = frame.truth > 0
        error = np.abs(depth / np.where(known, frame.truth, depth) - 1) / ERROR_MAP_FULL
        pngs.write_rgb(options.error_maps / name, pictures.heat(error, known, frame.rgb // 3))


def _report(rows: list[dict[str, Any]]) -> str:
    """A line for each model. Several --lines stand side by side, with RMSE and MAE alone."""
    side_by_side = len({row["lines"] for row in rows}) > 1
    lines: dict[str, dict[str, str]] = defaultdict(dict)
    for row in rows:
        for key in ("rmse_mm", "mae_mm") if side_by_side else HEADINGS:
            heading, form = HEADINGS[key]
            lines[row["model"]][f"{heading}, {row['lines']} lines" if side_by_side else heading] = f"{row[key]:{form}}"
    for row in rows:
        lines[row["model"]] |= {"parameters": f"{row['parameters']:,}", "ms": f"{row['time_ms']:.1f}"}
    caveat = "" if rows[0]["measure"] == "ground truth" else ", which is not comparable with scores on ground truth"
    title = f"{rows[0]['frames']} frames, scored on {rows[0]['measure']}{caveat}"
    return f"{title}\n\n{table([{'model': name, **cells} for name, cells in lines.items()])}"


def _plot(rows: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    counts = list(dict.fromkeys(row["lines"] for row in rows))
    figure = Figure((6 * len(counts), 5), layout="constrained")
    for axes, lines in zip(figure.subplots(1, len(counts), squeeze=False)[0], counts, strict=True):
        for row in (row for row in rows if row["lines"] == lines):
            axes.plot(row["time_ms"], row["rmse_mm"], "o", color="C0")
            axes.annotate(
                row["model"],
                (row["time_ms"], row["rmse_mm"]),
                (4, 3),
                textcoords="offset points",
                fontsize=8,
                parse_math=False,
            )
        title = f"{lines} lines" if lines else rows[0]["measure"]
        axes.set(xscale="log", yscale="log", xlabel="time per frame (ms)", ylabel="RMSE (mm)", title=title)
        axes.margins(0.15)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:], dpi=90)
