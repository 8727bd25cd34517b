"""SSL4EO-S12 v1.1, read where it lies: as WebDataset tars of single places, or as Zarr files of 64."""

import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from terraflow.data.corpus import Corpus, Shard
from terraflow.data.observations import DAY_ZERO, Observations, Sample
from terraflow.data.offset import OFFSET
from terraflow.data.sensors import SENTINEL_2, kind_of, usual_bands
from terraflow.datasets.zipped_zarr import ZippedZarr
from terraflow.errors import UserError, listing, unreadable

FOLDERS = {"S2RGB": "RGB"} | {name: name for name in ("S2L2A", "S2L1C", "S1GRD", "NDVI", "LULC", "DEM")}
SIDE, DATES = 264, 4
FIRST_CLOUD_CODE = 3  # after land, water and snow


def is_ssl4eo(path: object) -> bool:
    """Its root, or the folder of one split."""
    return isinstance(path, Path) and any(_files(path / "train", None) or _files(path, None))


def open_ssl4eo(root: Path, modalities: Collection[str] | None, window: int) -> Corpus:
    files = _files(root / "train", modalities) or _files(root, modalities)
    if absent := [name for name in modalities or () if name not in files]:
        raise UserError(f"{root} has no {listing(absent)}. Download it, or correct `modalities` in the config.")
    if window > SIDE:
        raise UserError(f"SSL4EO-S12's places are {SIDE} pixels wide. Set a smaller window in the config.")
    training, validation, split = _shards(files), _shards(_files(root / "val", files), files), "its own split"
    if len({type(shard) for shard in training + validation}) > 1:
        raise UserError(f"{root} mixes SSL4EO-S12's .tar and .zarr.zip files. Keep each packaging in its own folder.")
    if not validation:
        if len(training) < 2:
            raise UserError(f"{root} has one shard, and none to validate on. Download its `val` folder too.")
        validation, split = [training.pop()], "the last shard"
    bands = {name: usual_bands(name) or (name,) for name in sorted(files)}
    place_bytes = DATES * SIDE**2 * sum(2 * len(own) + 1 for own in bands.values())
    kinds, whole = {name: kind_of(name) for name in bands}, isinstance(training[0], ChunkShard)
    return Corpus(training, validation, bands, {"DEM"} & bands.keys(), kinds, 10, window, place_bytes, split, whole)


def _files(split: Path, modalities: Collection[str] | None) -> dict[str, list[Path]]:
    found = {
        name: [path for suffix in ("tar", "zarr.zip") for path in (split / folder).glob(f"ssl4eos12_*.{suffix}")]
        for folder, name in FOLDERS.items()
        if modalities is None or name in modalities
    }
    return {name: paths for name, paths in found.items() if paths}


def _shards(files: Mapping[str, list[Path]], modalities: Collection[str] = ()) -> list[Shard]:
    """A shard is the files of one name. It is broken if a modality lacks that name."""
    names = {path.name: path.parents[1] for paths in files.values() for path in paths}
    folders = {name: folder for folder, name in FOLDERS.items() if name in (modalities or files)}
    return [
        (TarShard if name.endswith(".tar") else ChunkShard)(
            tuple((modality, split / folder / name) for modality, folder in folders.items())
        )
        for name, split in sorted(names.items())
    ]


@dataclass(frozen=True)
class _Files:
    files: tuple[tuple[str, Path], ...]

    @property
    def name(self) -> str:
        return str(self.files[0][1].parents[1] / "*" / self.files[0][1].name)

    def version(self) -> object:
        """Without the time of change, which every copy to a node's disk would renew."""
        return [(name, path.name, path.stat().st_size) for name, path in self.files if path.exists()]

    def require_same_places(self, keys: Collection[tuple[str, ...]]) -> None:
        if len(set(keys)) > 1 or not all(keys):
            raise UserError(f"The files {self.name} do not hold the same places. Download them again.")


class TarShard(_Files):
    @cached_property
    def _spans(self) -> list[np.ndarray]:
        """For each modality, where each place's bytes begin, and how many they are."""
        spans, keys = [], []
        for _, path in self.files:
            with _reading(path), tarfile.open(path, "r:") as archive:
                members = sorted((each for each in archive if each.name.endswith(".zip")), key=lambda each: each.name)
            spans.append(np.array([(member.offset_data, member.size) for member in members]))
            keys.append(tuple(Path(member.name).name for member in members))
        self.require_same_places(keys)
        return spans

    def __len__(self) -> int:
        return len(self._spans[0])

    def __getitem__(self, place: int) -> Sample:
        parts = {}
        for (name, path), spans in zip(self.files, self._spans, strict=True):
            with _reading(path), path.open("rb") as file:
                file.seek(spans[place, 0])
                parts[name] = _decode(name, ZippedZarr(io.BytesIO(file.read(spans[place, 1]))), "time")
        return _sample(parts, 0)


class ChunkShard(_Files):
    def __len__(self) -> int:
        return len(next(iter(_chunk(self).values())).values)

    def __getitem__(self, place: int) -> Sample:
        return _sample(_chunk(self), place)


@dataclass(frozen=True)
class _Part:
    """One modality, by place and time."""

    values: np.ndarray
    days: np.ndarray  # 0 where unknown
    clouds: np.ndarray | None


@lru_cache(maxsize=1)
def _chunk(shard: ChunkShard) -> dict[str, _Part]:
    _chunk.cache_clear()  # or two would be in memory at once
    parts, keys = {}, []
    for name, path in shard.files:
        with _reading(path):
            store = ZippedZarr(path)
            parts[name] = _decode(name, store, "time_")
            keys.append(tuple(store["sample"].tolist()))
        if name in SENTINEL_2:
            # Only this packaging still has the offset in its pixels.
            np.subtract(parts[name].values, OFFSET, out=parts[name].values, casting="unsafe")
    shard.require_same_places(keys)
    return parts


def _decode(name: str, store: ZippedZarr, time: str) -> _Part:
    steps, channels = 1 if name == "DEM" else DATES, len(usual_bands(name)) or 1
    values = store["bands"].reshape(-1, steps, channels, SIDE, SIDE)
    if name == "DEM":
        return _Part(values, np.ones((len(values), 1), int), None)
    times = store.times(time).ravel()
    if name == "S1GRD" and "file_id" in store:
        # Older copies sorted the radar's dates, and not its images.
        stamps = [re.search(r"(\d{4})(\d\d)(\d\d)T", str(text)) for text in store["file_id"].ravel()]
        times = np.array(["-".join(each.groups()) for each in stamps if each], "M8[D]") if all(stamps) else times
    days = (times.astype("M8[D]") - np.datetime64(DAY_ZERO)).astype(int).clip(min=0).reshape(len(values), steps)
    clouds = (
        store["cloud_mask"].reshape(-1, steps, SIDE, SIDE) if name in SENTINEL_2 and "cloud_mask" in store else None
    )
    return _Part(values, days, clouds)


def _sample(parts: Mapping[str, _Part], place: int) -> Sample:
    clouds = next((part.clouds[place] for part in parts.values() if part.clouds is not None), None)
    clear = True if clouds is None else clouds < FIRST_CLOUD_CODE
    sample = {}
    for name, part in parts.items():
        values, days = part.values[place], part.days[place]
        valid = np.repeat(days > 0, SIDE**2).reshape(-1, SIDE, SIDE)
        if values.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=1)
        if kind_of(name) == "optical":
            valid &= clear
        sample[name] = Observations(values, valid, None if name == "DEM" else days, usual_bands(name) or (name,))
    return sample


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        KeyError,
        ValueError,
        RuntimeError,
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise unreadable(path, "a shard of SSL4EO-S12 v1.1") from error
