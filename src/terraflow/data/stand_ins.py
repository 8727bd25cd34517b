"""Small local files that stand for rasters on S3, so that those are found like any file and read where they are."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from terraflow.caching import cache_folder

PREFIX = "/vsis3/"


def home() -> Path:
    """Its folders each hold buckets."""
    return cache_folder().absolute() / "s3"


def is_remote(path: object) -> bool:
    """A Path has lost one of the address's two slashes."""
    return isinstance(path, Path) and path.parts[:1] == ("s3:",)


def bucket_and_key(local: Path) -> tuple[str, str]:
    _, bucket, *parts = local.relative_to(home()).parts
    return bucket, "/".join(parts)


def address_of(local: Path) -> str:
    return "s3://{}/{}".format(*bucket_and_key(local))


def shown(path: Path) -> str:
    return address_of(path) if path.is_relative_to(home()) else str(path)


def content_for(local: Path, entry: Mapping[str, Any]) -> bytes:
    return "{}{}/{}\n{ETag} {Size}".format(PREFIX, *bucket_and_key(local), **entry).encode()


def stands_for(path: Path) -> str | None:
    """GDAL's address of the object, if the file is a stand-in."""
    if not (path.is_relative_to(home()) and path.is_file()):
        return None
    with path.open("rb") as file:
        return PREFIX + file.read().decode().rpartition("\n")[0] if file.read(len(PREFIX)) == PREFIX.encode() else None


def size_of(stand_in: Path) -> int:
    return int(stand_in.read_bytes().split()[-1])


def endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def gdal_options() -> dict[str, str]:
    """GDAL reads the standard credentials itself, but not the standard endpoint."""
    # Unless told not to, it would remember an object that has since been replaced.
    options = {"GDAL_HTTP_MAX_RETRY": "4", "GDAL_HTTP_RETRY_DELAY": "1", "CPL_VSIL_CURL_NON_CACHED": PREFIX}
    if url := endpoint():
        scheme, _, host = url.rstrip("/").rpartition("://")
        secure = "NO" if scheme == "http" else "YES"
        options |= {"AWS_S3_ENDPOINT": host, "AWS_HTTPS": secure, "AWS_VIRTUAL_HOSTING": "FALSE"}
    return options
