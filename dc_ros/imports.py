"""Telling a broken or partial installation from bad input."""

from traceback import walk_tb

# The extra that brings each optional library.
EXTRAS = {"rosbags": "bags", "torch": "torch", "onnxscript": "export"} | dict.fromkeys(
    ("tensorboard", "h5py", "matplotlib", "scipy"), "train"
)


def extra_for(library: str, extra: str = "") -> str:
    return f'needs {library}: in the checkout, run pip install ".[{extra or EXTRAS[library]}]"'


def raised_by_import(error: BaseException) -> bool:
    """A library that does not load raises anything, such as ValueError, and only the traceback names the library."""
    return any(frame.f_code.co_name == "<module>" for frame, _ in walk_tb(error.__traceback__))
