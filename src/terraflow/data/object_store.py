"""S3-compatible storage, seen through a local folder: a stand-in for each raster, and a copy of any other file."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from terraflow.data.formats import GEOTIFF, PARQUET, RASTER_FILES, SHEETS
from terraflow.data.stand_ins import address_of, bucket_and_key, content_for, endpoint, home, stands_for
from terraflow.errors import UserError, missing_extra
from terraflow.fingerprint import fingerprint
from terraflow.parallel import map_all
from terraflow.staging import staged

CONNECTIONS = 8


def mirrored(remote: Path) -> Path:
    """The local counterpart of an object, a prefix or a pattern, brought up to date."""
    local = _local(remote, "read")
    # A Shapefile is several files, and so is a map with its confidence and its years.
    stem = f"{local.stem}." if local.suffix.lower() in (".shp", *GEOTIFF) else local.name
    stem = stem.partition("*")[0]

    def belongs(path: Path) -> bool:
        return stem != local.name or path.is_relative_to(local)

    if not _mirror(local.parent, stem, belongs, deep=True):
        raise UserError(f"{address_of(local)} does not exist. Check the address.")
    return local


def destination(remote: Path) -> Path:
    """Where to write what is then published. The bucket's outputs show in it, to be checked or read as history."""
    local = _local(remote, "written")
    is_file = local.suffix.lower() in (*GEOTIFF, *SHEETS, *PARQUET)

    def belongs(path: Path) -> bool:
        if path.suffix.lower() in GEOTIFF:
            # A real one is a map that some run has yet to publish.
            return not path.exists() or bool(stands_for(path))
        return path == local or path.name.endswith(".parcels.gpkg")

    _mirror(*((local.parent, f"{local.stem}.") if is_file else (local, "")), belongs, deep=False)
    return local


def publish(written: Sequence[Path], removed: Sequence[Path]) -> None:
    """Upload these files in their order, and then delete just those objects. Local outputs stay as they are."""
    if not written or not written[0].is_relative_to(home()):
        return
    with _talking(address_of(written[0].parent)) as client:
        for path in written:
            (bucket, key), source = bucket_and_key(path), stands_for(path)
            if not source:
                client.upload_file(str(path), bucket, key)
            elif (earlier := source.split("/", 3)[3]) != key:  # it was renamed
                client.copy({"Bucket": bucket, "Key": earlier}, bucket, key)
            if path.suffix.lower() in GEOTIFF:
                _refresh(client, path, _entry(client, path))
        for bucket, key in map(bucket_and_key, removed):
            client.delete_object(Bucket=bucket, Key=key)


def have_changed(paths: Iterable[Path]) -> bool:
    """Whether any of these files stands for an object that has been replaced since."""
    if not (stand_ins := list(filter(stands_for, paths))):
        return False
    with _talking(address_of(stand_ins[0].parent)) as client:
        now = map_all(lambda path: content_for(path, _entry(client, path)), stand_ins, CONNECTIONS)
    return now != [path.read_bytes() for path in stand_ins]


def _local(remote: Path, use: str) -> Path:
    if len(remote.parts) < 2 or ".." in remote.parts:
        raise UserError(f"{remote} is not an address on S3. Write it as s3://bucket/folder.")
    return home().joinpath(f"{use}-{fingerprint(endpoint())[:8]}", *remote.parts[1:])


def _mirror(folder: Path, stem: str, belongs: Callable[[Path], bool], deep: bool) -> int:
    """Bring what lies in `folder` and begins with `stem` up to date, and count it."""
    bucket, prefix = bucket_and_key(folder / stem)
    prefix += "/" * bool(prefix and not stem)
    root = home().joinpath(*(folder / stem).relative_to(home()).parts[:2])
    with _talking(f"s3://{bucket}/{prefix}") as client:
        listing = {"Bucket": bucket, "Prefix": prefix} | ({} if deep else {"Delimiter": "/"})
        pages = client.get_paginator("list_objects_v2").paginate(**listing)
        listed = (each for page in pages for each in page.get("Contents", ()) if _is_a_plain_file(each["Key"]))
        objects = {path: each for each in listed if belongs(path := root / each["Key"])}
        for first in folder.glob(f"{glob.escape(stem)}*"):
            for path in (first, *(first.rglob("*") if deep else ())):
                # Another run may be fetching a file.
                if path.is_file() and belongs(path) and path not in objects and ".terraflow-" not in str(path):
                    path.unlink()
        map_all(lambda path: _refresh(client, path, objects[path]), objects, CONNECTIONS)
    return len(objects)


def _is_a_plain_file(key: str) -> bool:
    return not {"", ".", ".."} & set(key.split("/"))


def _entry(client: Any, path: Path) -> dict[str, Any]:
    bucket, key = bucket_and_key(path)
    head = client.head_object(Bucket=bucket, Key=key)
    return {"ETag": head["ETag"], "Size": head["ContentLength"], "LastModified": head["LastModified"]}


def _refresh(client: Any, path: Path, entry: dict[str, Any]) -> None:
    """The file takes its object's time of change, so that it is the same to every run that fetches it."""
    changed, is_raster = entry["LastModified"].timestamp(), path.suffix.lower() in RASTER_FILES
    if is_raster and stands_for(path) and path.read_bytes() == content_for(path, entry):
        return
    if (
        not is_raster
        and path.is_file()
        and path.stat().st_size == entry["Size"]
        and abs(path.stat().st_mtime - changed) < 1e-4
    ):
        return
    with staged(path.parent) as scratch:
        if is_raster:
            (scratch / path.name).write_bytes(content_for(path, entry))
        else:
            client.download_file(*bucket_and_key(path), str(scratch / path.name))
        os.utime(scratch / path.name, (changed, changed))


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
