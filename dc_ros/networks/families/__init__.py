"""One compact member of each family in Hu et al., "Deep Depth Completion: A Survey" (2022).

They share blocks, inputs and a recipe, so that they can be compared. None reproduces a paper.
"""

from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from dc_ros.networks.families import c2rp, dedn, den, edn, gldp, isnr, lfpc, ncnn, rdm, sacnn, spm, three_dac, twai


class Entry(NamedTuple):
    build: Callable[[], nn.Module]
    group: str
    mechanism: str


FAMILIES = {
    "SACNN": Entry(sacnn.SACNN, "unguided", "sparsity-invariant convolution"),
    "NCNN": Entry(ncnn.NCNN, "unguided", "normalized convolution with confidence"),
    "TwAI": Entry(twai.TwAI, "unguided", "image reconstruction as a training task"),
    "EDN": Entry(edn.EDN, "early fusion", "one encoder-decoder"),
    "C2RP": Entry(c2rp.C2RP, "early fusion", "coarse, then refined"),
    "DEN": Entry(den.DEN, "late fusion", "two encoders"),
    "DEDN": Entry(dedn.DEDN, "late fusion", "guided convolution"),
    "GLDP": Entry(gldp.GLDP, "late fusion", "global and local depth, merged by confidence"),
    "3DAC": Entry(three_dac.ThreeDAC, "explicit 3D", "convolution over 3D neighbours"),
    "ISNR": Entry(isnr.ISNR, "explicit 3D", "through surface normals"),
    "LfPC": Entry(lfpc.LfPC, "explicit 3D", "a point-cloud encoder"),
    "RDM": Entry(rdm.RDM, "residual", "a residual on a fill"),
    "SPM": Entry(spm.Convolutional, "propagation", "convolutional spatial propagation"),
    "SPM-nonlocal": Entry(spm.NonLocal, "propagation", "propagation from learned neighbours"),
    "SPM-dynamic": Entry(spm.Dynamic, "propagation", "propagation with affinities that change each step"),
}


def build(name: str) -> nn.Module:
    if name not in FAMILIES:
        raise ValueError(f"there is no family '{name}'; there are {', '.join(FAMILIES)}")
    return FAMILIES[name].build()
