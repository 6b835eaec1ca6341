"""Where torch can run."""

import logging
from pathlib import Path

import torch


def choose_device(name: str) -> torch.device:
    if name == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if failure := _failure_on("cuda"):
            logging.getLogger(__name__).warning(f"CUDA is present but cannot run, so the CPU is used: {failure}")
        return torch.device("cpu" if failure else "cuda")
    known = ["cpu", *(["cuda"] * torch.cuda.is_available()), *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if name not in known:
        raise ValueError(f"device is '{name}', but torch here offers only auto, {', '.join(known)}")
    if name != "cpu" and (failure := _failure_on(name)):
        raise ValueError(f"device is '{name}', which cannot run: {failure}. Set device to cpu or auto")
    return torch.device(name)


def _failure_on(device: str) -> str:
    """Why a convolution fails there, if it does: torch also lists a GPU that is full, or that it has no kernels for."""
    try:
        ones = torch.ones(8, 8, 3, 3, dtype=torch.float16, device=device)
        torch.conv2d(ones, ones).cpu()
    except Exception as error:  # torch raises RuntimeError, AssertionError, or classes of its own
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return ""


def has_bf16() -> bool:
    """In the CPU's hardware. Emulated bf16, which torch also calls supported, is slower than fp32."""
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and "avx512_bf16" in cpu.read_text()
