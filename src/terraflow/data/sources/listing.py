"""The files of a scene. Those in a product's archive are listed as if it were a folder."""

import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from terraflow.data.formats import is_archive, is_cube
from terraflow.data.sources.description import SCENE_FILES
from terraflow.errors import unreadable

SIDE_FILES = (".aux.xml", ".ovr", ".msk", ".tfw", ".prj", ".j2w", *SCENE_FILES)
# Any other archive in a scene is more likely a copy of it.
_PRODUCT = re.compile(r"S2[A-D]_MSIL|L[CETO]0\d_L2|HLS\.")


def list_files(root: Path) -> list[Path]:
    """`root` is a folder, an archive or one file."""
    if is_cube(root) or (root.is_file() and not is_archive(root)):
        return [root]
    found = _members(root) if root.is_file() else _walk(root)
    return [path for path in found if not path.name.startswith(".") and not path.name.lower().endswith(SIDE_FILES)]


def matching(pattern: Path) -> list[Path]:
    """The path itself, or what its `*` stands for."""
    return [pattern] if pattern.exists() else sorted(pattern.parent.glob(pattern.name)) if "*" in pattern.name else []


def read_member(path: Path) -> bytes:
    """A file's content, in a zip or not."""
    if archive := next(filter(is_archive, path.parents), None):
        with zipfile.ZipFile(archive) as opened:
            return opened.read(path.relative_to(archive).as_posix())
    return path.read_bytes()


def _walk(folder: Path) -> Iterator[Path]:
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        visited.add(Path(parent).resolve())
        paths = [Path(parent, name) for name in sorted(folders) if not name.startswith(".")]
        folders[:] = [path.name for path in paths if not is_cube(path) and path.resolve() not in visited]
        for path in (*filter(is_cube, paths), *(Path(parent, name) for name in sorted(files))):
            yield from _members(path) if _PRODUCT.match(path.name) and is_archive(path) else [path]


def _members(archive: Path) -> Iterator[Path]:
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                names = [entry.filename for entry in zipped.infolist() if not entry.is_dir()]
        else:
            with tarfile.open(archive) as bundle:
                names = [entry.name for entry in bundle if entry.isfile()]
    except (zipfile.BadZipFile, tarfile.TarError) as error:
        raise unreadable(archive, "an archive") from error
    return (archive / name.lstrip("/") for name in sorted(names) if ".." not in Path(name).parts)
