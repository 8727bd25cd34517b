"""S3-compatible storage, seen through a local folder.

Rasters stay where they are, and are read piece by piece: the folder holds a small stand-in for each. Other files are
copied. What is written into the folder is then uploaded.
"""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from terraflow.caching import cache_folder
from terraflow.data.formats import GEOTIFF, PARQUET, RASTER_FILES, SHEETS
from terraflow.errors import UserError, missing_extra
from terraflow.fingerprint import fingerprint
from terraflow.parallel import map_all
from terraflow.staging import staged

MAGIC = b"/vsis3/"
CONNECTIONS = 8
FILE_OUTPUTS = (*GEOTIFF, *SHEETS, *PARQUET)


def is_remote(path: object) -> bool:
    """A Path has lost one of the address's two slashes."""
    return isinstance(path, Path) and path.parts[:1] == ("s3:",)


def address_of(local: Path) -> str:
    return f"s3://{local.relative_to(_root()).as_posix()}"


def stands_for(path: Path) -> str | None:
    """GDAL's address of the object, if the file is a stand-in."""
    if not (path.is_relative_to(_root()) and path.is_file()):
        return None
    with path.open("rb") as file:
        return MAGIC.decode() + file.read().decode().rpartition("\n")[0] if file.read(len(MAGIC)) == MAGIC else None


def size_of(stand_in: Path) -> int:
    return int(stand_in.read_bytes().split()[-1])


def gdal_options() -> dict[str, str]:
    """GDAL reads the standard credentials itself, but not the standard endpoint."""
    # Unless told not to, it would remember an object that has since been replaced.
    options = {"GDAL_HTTP_MAX_RETRY": "4", "GDAL_HTTP_RETRY_DELAY": "1", "CPL_VSIL_CURL_NON_CACHED": "/vsis3/"}
    if endpoint := _endpoint():
        scheme, _, host = endpoint.rstrip("/").rpartition("://")
        options |= {
            "AWS_S3_ENDPOINT": host,
            "AWS_HTTPS": "NO" if scheme == "http" else "YES",
            "AWS_VIRTUAL_HOSTING": "FALSE",
        }
    return options


def mirrored(remote: Path) -> Path:
    """The local counterpart of an object or a prefix, brought up to date."""
    local = _local(remote)
    # A Shapefile is several files.
    stem = f"{local.stem}." if local.suffix.lower() == ".shp" else local.name

    def belongs(path: Path) -> bool:
        return path.is_relative_to(local) or (stem != local.name and path.name.startswith(stem))

    if not _mirror(local.parent, stem, belongs):
        raise UserError(f"{address_of(local)} does not exist. Check the address.")
    return local


class Destination:
    """Outputs are written to `local`, where the rasters that the bucket already holds can be seen."""

    def __init__(self, remote: Path) -> None:
        self.local, self._known = _local(remote), dict[Path, int]()
        self._refresh(self.local)

    def upload(self, output: Path) -> None:
        """Do in the bucket what was done to this file and its companions, or in this folder."""
        present = self._present(output)
        gone = [path for path in self._known if _is_of(output, path) and path not in present]
        with _talking(address_of(output)) as client:
            # A map comes after its companions, whose names are longer.
            for path in sorted(present, key=lambda path: -len(path.name)):
                bucket, key = _bucket_and_key(path)
                if present[path] == self._known.get(path):
                    continue
                if source := stands_for(path):  # it was renamed
                    client.copy({"Bucket": bucket, "Key": source.split("/", 3)[3]}, bucket, key)
                else:
                    client.upload_file(str(path), bucket, key)
            for path in gone:
                client.delete_object(**dict(zip(("Bucket", "Key"), _bucket_and_key(path), strict=True)))
                del self._known[path]
        self._refresh(output)

    def _refresh(self, output: Path) -> None:
        _mirror(*_listed_at(output), lambda path: _is_of(output, path), deep=False)
        self._known |= self._present(output)

    def _present(self, output: Path) -> dict[Path, int]:
        folder, stem = _listed_at(output)
        paths = folder.glob(f"{glob.escape(stem)}*")
        return {path: path.stat().st_mtime_ns for path in paths if path.is_file() and _is_of(output, path)}


def _listed_at(output: Path) -> tuple[Path, str]:
    """The folder of an output's files, and how their names begin."""
    return (output.parent, f"{output.stem}.") if output.suffix.lower() in FILE_OUTPUTS else (output, "")


def _is_of(output: Path, path: Path) -> bool:
    folder, stem = _listed_at(output)
    is_output = path == output or path.name.lower().endswith((*GEOTIFF, ".parcels.gpkg", ".tif.aux.xml", ".tif.ovr"))
    return is_output and path.parent == folder and path.name.startswith(stem) and not path.name.startswith(".")


def _local(remote: Path) -> Path:
    if len(remote.parts) < 2 or ".." in remote.parts:
        raise UserError(f"{remote} is not an address on S3. Write it as s3://bucket/folder.")
    return _root().joinpath(*remote.parts[1:])


def _bucket_and_key(local: Path) -> tuple[str, str]:
    bucket, *parts = local.relative_to(_root()).parts
    return bucket, "/".join(parts)


def _mirror(folder: Path, stem: str, belongs: Callable[[Path], bool], deep: bool = True) -> int:
    """Bring the files in `folder` whose names begin with `stem` up to date, and count them."""
    bucket, prefix = _bucket_and_key(folder / stem)
    prefix += "/" * bool(prefix and not stem)
    with _talking(f"s3://{bucket}/{prefix}") as client:
        pages = client.get_paginator("list_objects_v2").paginate(
            Bucket=bucket, Prefix=prefix, Delimiter="" if deep else "/"
        )
        listed = (each for page in pages for each in page.get("Contents", ()) if _is_a_plain_file(each["Key"]))
        objects = {path: each for each in listed if belongs(path := _root() / bucket / each["Key"])}
        for first in folder.glob(f"{glob.escape(stem)}*"):
            for path in (first, *(first.rglob("*") if deep else ())):
                # What is hidden is the work of an unfinished map.
                hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
                if path.is_file() and belongs(path) and path not in objects and not hidden:
                    path.unlink()
        map_all(lambda path: _refresh(client, bucket, path, objects[path]), objects, CONNECTIONS)
    return len(objects)


def _is_a_plain_file(key: str) -> bool:
    return not {"", ".", ".."} & set(key.split("/"))


def _refresh(client: Any, bucket: str, path: Path, entry: dict[str, Any]) -> None:
    """A copy has its object's size and time of change, so that it is fetched once."""
    changed, is_raster = round(entry["LastModified"].timestamp() * 1e9), path.suffix.lower() in RASTER_FILES
    stand_in = MAGIC + f"{bucket}/{entry['Key']}\n{entry['ETag']} {entry['Size']}".encode()
    unchanged = path.is_file() and path.stat().st_mtime_ns == changed
    if unchanged and (path.read_bytes() == stand_in if is_raster else path.stat().st_size == entry["Size"]):
        return
    with staged(path.parent) as scratch:
        if is_raster:
            (scratch / path.name).write_bytes(stand_in)
        else:
            client.download_file(bucket, entry["Key"], str(scratch / path.name))
        os.utime(scratch / path.name, ns=(changed, changed))


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def _root() -> Path:
    return cache_folder().absolute() / "s3" / fingerprint(_endpoint())[:8]


@contextmanager
def _talking(address: str) -> Iterator[Any]:
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError as error:
        raise missing_extra("S3") from error
    try:
        yield boto3.Session().client("s3")
    except (BotoCoreError, ClientError, boto3.exceptions.Boto3Error) as error:
        raise UserError(
            f"{address} could not be reached ({error}). Check AWS_ENDPOINT_URL and your AWS credentials, and run again."
        ) from None
