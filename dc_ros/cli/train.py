"""dc-ros train"""

import os
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

import torch
import yaml

from dc_ros.cli.destination import Inputs, add_force
from dc_ros.cli.options import positive
from dc_ros.datasets.dataset import open_dataset
from dc_ros.files import user_path
from dc_ros.learning import losses, recipe
from dc_ros.learning.pool import Source
from dc_ros.learning.variations import Varied
from dc_ros.networks import weights
from dc_ros.networks.devices import choose_device
from dc_ros.networks.families import FAMILIES
from dc_ros.networks.weights import ARCHITECTURES
from dc_ros.recordings import earlier
from dc_ros.sim.frames import random_frames


def add_arguments(parser: ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--model", choices=ARCHITECTURES, default="base", help="a shipped model, by its own recipe")
    which.add_argument("--family", choices=FAMILIES, help="a family of the survey, by the recipe that they share")
    parser.add_argument("--output", "-o", type=user_path, help="default: runs/NAME.safetensors")
    parser.add_argument("--recipe", type=user_path, metavar="FILE", help="YAML with the recipe's values to change")
    parser.add_argument("--start", metavar="WEIGHTS", help="tune these weights, by the recipe for tuning")
    parser.add_argument("--data", help="a data set (see docs/research.md); default: the simulator")
    for name in ("steps", "batch", "samples"):
        parser.add_argument(f"--{name}", type=positive(int))
    parser.add_argument("--seed", type=int)
    parser.add_argument("--no-images", dest="images", action="store_const", const=False, help="train on black images")
    parser.add_argument(
        "--loss",
        action="append",
        type=weighted_loss,
        metavar="NAME=WEIGHT",
        help=f"replaces the recipe's: {', '.join(losses.NAMES)}",
    )
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=positive(int), help="for the network on a CPU; default: torch's")
    parser.add_argument(
        "--workers", type=int, help="processes that make data; default: the spare cores with CUDA, else 0"
    )
    add_force(parser)


def run(options: Namespace) -> None:
    import tensorboard  # noqa: F401  (torch's own error would not name the extra)

    from dc_ros.learning import training

    output = options.output or Path("runs", f"{options.family or options.model}.safetensors")
    chosen, device = _recipe(options), choose_device(options.device)
    output = Inputs(options.recipe, chosen.data, chosen.start).claim(output, options.force, earlier.weights).path
    if output == training.run_folder(output):
        raise ValueError(f"{output} is the name of the folder for checkpoints; end the output in .safetensors")
    architecture = _architecture(options, chosen)
    if options.family and "uncertainty" in chosen.losses:
        raise ValueError("the families predict no sigma, so they cannot take the uncertainty loss")
    if not options.family:  # trust rests on sigma
        chosen = chosen.updated({"losses": {"uncertainty": recipe.SIGMA_WEIGHT} | chosen.losses})
    if options.threads:
        torch.set_num_threads(options.threads)
    spare = (os.cpu_count() or 2) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1
    workers = (spare if device.type == "cuda" else 0) if options.workers is None else options.workers
    training.train(architecture, chosen, _source(chosen, architecture.get("history", False)), output, device, workers)
    print(f"wrote {output}; curves: tensorboard --logdir {training.run_folder(output)}")


def _architecture(options: Namespace, chosen: recipe.Recipe) -> dict:
    """Only the simulator's frames have a history. A model that never met one must not be given one."""
    if options.family:
        return {"family": options.family}
    knows_history = bool(chosen.start) and weights.load(chosen.start).architecture.get("history", False)
    return ARCHITECTURES[options.model] | {"history": chosen.data == "sim" or knows_history}


def _recipe(options: Namespace) -> recipe.Recipe:
    chosen = recipe.FAMILY if options.family else (recipe.TUNING if options.start else recipe.SHIPPED)[options.model]
    if options.recipe:
        chosen = chosen.updated(_values_in(options.recipe))
    given = {name: getattr(options, name) for name in ("start", "data", "steps", "batch", "samples", "seed", "images")}
    if options.loss:
        given["losses"] = dict(options.loss)
    return chosen.updated({name: value for name, value in given.items() if value is not None})


def weighted_loss(text: str) -> tuple[str, float]:
    name, _, weight = text.partition("=")
    return name, float(weight or 1)


def _values_in(path: Path) -> dict:
    try:
        text = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
        values = yaml.safe_load(path.read_bytes()) or {}
        return values | ({"data": text["data"]} if "data" in text else {})  # YAML reads 2011_09_26 as a number
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(f"{path} is not a YAML mapping: {error}") from error


def _source(chosen: recipe.Recipe, history: bool) -> Source:
    if chosen.data == "sim":
        return Varied(partial(random_frames, views=chosen.views, remembered=history), chosen.scenes)
    dataset = open_dataset(user_path(chosen.data), "train", chosen.samples)
    if dataset is None:
        raise ValueError(
            f"{chosen.data} is not KITTI depth completion, NYU-v2, VOID, or a folder with image/ and depth/"
        )
    if chosen.views:
        raise ValueError("the photometric losses need other views, which only the simulator gives")
    return dataset
