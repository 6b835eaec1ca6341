"""Finding the package's files, and writing files so that an interruption never leaves half of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.partial")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def config_folder() -> Path:
    """config/ of the checkout, or where pip or colcon installed it."""
    package = Path(__file__).resolve().parent
    places = [package.parent / "config", *(prefix / "share" / "dc_ros" / "config" for prefix in package.parents)]
    return next(place for place in places if (place / "fastdds.xml").exists())
