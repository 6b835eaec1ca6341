"""dc-ros adapt"""

import copy
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

import torch
from tqdm import tqdm

from dc_ros.cli import options as shared
from dc_ros.cli.destination import Inputs, add_force
from dc_ros.evaluation.sources import open_sweeps
from dc_ros.files import user_path
from dc_ros.learning import adaptation
from dc_ros.networks import weights
from dc_ros.networks.devices import choose_device
from dc_ros.recordings import earlier

MOST_FRAMES = 400  # they are held in memory
CLEARLY = 0.98  # what the tuned weights must gain over those held back


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="source", help=f"KITTI's object layout, {shared.SOURCE_HELP}")
    parser.add_argument("--output", "-o", type=user_path, required=True, help="the weights file to write")
    parser.add_argument("--minutes", type=shared.positive(float), default=15.0, help="of training (15)")
    add_force(parser)
    shared.add_rig_options(parser)


def run(options: Namespace) -> int:
    settings = shared.settings_of(options)
    output = Inputs.of(options, settings, *options.sources).claim(options.output, options.force, earlier.weights).path
    if settings.model == "morphological":
        raise ValueError("model morphological has no weights to adapt")
    start, sweeps = weights.load(settings.model), []
    output.parent.mkdir(parents=True, exist_ok=True)
    for source in options.sources:
        most = max(MOST_FRAMES // len(options.sources), 10)
        count, found = open_sweeps(source, lambda name: shared.replay_of(name, options), most)
        sweeps += tqdm(found, f"reading {source}", min(count, most), unit="frame", mininterval=1)
    training, validation = adaptation.split(sweeps)
    print(f"{len(training)} frames to train on; {len(validation)} kept apart, and scored on held-out rings")

    before = adaptation.validate(start.model, validation, settings.device)
    print(f"before: RMSE {before['rmse_mm']:.0f} mm, MAE {before['mae_mm']:.0f} mm", flush=True)
    torch.set_num_threads(settings.threads)
    recipe = adaptation.RECIPE.updated({"losses": start.recipe["losses"] | {"rmse": 1}})  # the measure that decides
    tuned = copy.deepcopy(start.model)
    steps = adaptation.fine_tune(tuned, training, 60 * options.minutes, choose_device(settings.device), recipe)
    cautious = adaptation.held_back(start.model, tuned)
    after, bolder = (adaptation.validate(model, validation, settings.device) for model in (cautious, tuned))
    model, after = (tuned, bolder) if bolder["rmse_mm"] < CLEARLY * after["rmse_mm"] else (cautious, after)
    print(f"after:  RMSE {after['rmse_mm']:.0f} mm, MAE {after['mae_mm']:.0f} mm")
    if not adaptation.is_better(after, before):
        print(f"that is no better, so nothing is written; keep using {settings.model}")
        return 1
    weights.save(
        start._replace(model=model, recipe=asdict(recipe) | {"steps": steps, "adapted_from": start.recipe}),
        output,
    )
    print(f"wrote {options.output}; give it to the node as model:={output}")
    return 0
