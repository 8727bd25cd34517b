"""The files of a map: their names, types and pixel values."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from terraflow.data.colours import Colours
from terraflow.data.formats import GEOTIFF
from terraflow.data.raster_file import CAUTION_TAG, LEGEND_TAG, RISK_TAG, output_kind
from terraflow.data.stand_ins import stands_for
from terraflow.errors import UserError, listing
from terraflow.models.config import ModelConfig
from terraflow.models.deciding import Classes
from terraflow.progress import note

EMBEDDING = "embedding"
KINDS = ("map", "confidence", "probabilities")
OTHER_FORMATS = (".csv", ".gpkg", ".jp2", ".jpg", ".nc", ".parquet", ".png", ".shp", ".zarr")


@dataclass(frozen=True)
class Product:
    kind: str
    dtype: str
    nodata: float
    bands: tuple[str, ...]
    from_probabilities: Callable[[np.ndarray], np.ndarray]
    colours: Colours = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)


def products(classes: Classes, probabilities: bool, cautions: Sequence[str], tags: dict[str, str]) -> list[Product]:
    """Without classes, the map is of values."""
    tags = tags | ({CAUTION_TAG: " ".join(cautions)} if cautions else {})
    if not classes.codes:
        return [Product("map", "float32", np.nan, ("value",), lambda values: values, tags=tags)]
    codes = np.array(classes.codes)
    dtype, nodata = _class_type(classes.codes)
    # GeoTIFF has colour tables for these two types only.
    colours = classes.colours if dtype in ("uint8", "uint16") else {}
    tags |= {LEGEND_TAG: json.dumps(classes.legend)} if classes.legend else {}
    wanted = [
        Product(
            "map", dtype, nodata, ("class",), lambda chances: codes[classes.decide(chances)[0]][None], colours, tags
        ),
        Product("confidence", "uint8", 255, ("confidence",), lambda chances: classes.decide(chances)[1][None]),
    ]
    if probabilities:
        wanted.append(Product("probabilities", "float32", np.nan, tuple(classes.names), lambda chances: chances))
    return wanted


def image_products(config: ModelConfig, probabilities: bool, cautions: Sequence[str]) -> list[Product]:
    classes = Classes.of(config)
    if not config.risk:
        return products(classes, probabilities, cautions, {})
    disaster = classes.names[classes.codes.index(config.risk.disaster)]
    tag = json.dumps({"threshold": config.risk.threshold, "disaster": disaster, "classes": classes.names})
    (values,) = products(Classes((), {}), False, cautions, {RISK_TAG: tag})
    return [replace(values, bands=("risk",))]


def planes_of(products: Sequence[Product], answers: np.ndarray) -> list[np.ndarray]:
    """Each product's pixel values, from probabilities or values that are NaN where nothing was observed."""
    unobserved = np.isnan(answers[0])
    return [np.where(unobserved, each.nodata, each.from_probabilities(answers)).astype(each.dtype) for each in products]


def _class_type(classes: Sequence[int]) -> tuple[str, int]:
    """The smallest type that holds the codes and has its highest value to spare for nodata."""
    for dtype in ("uint8", "uint16", "int16", "int32"):
        limits = np.iinfo(dtype)
        if limits.min <= min(classes) and max(classes) < limits.max:
            return dtype, limits.max
    return "int64", min(0, *classes) - 1


def product_path(map_path: Path, kind: str) -> Path:
    return map_path if kind == "map" else map_path.with_suffix(f".{kind}{map_path.suffix}")


def parcels_path(map_path: Path) -> Path:
    return map_path.with_suffix(".parcels.gpkg")


def map_paths(out: Path, names: Sequence[str], zones: Sequence[Sequence[int | None]], kind: str = "map") -> list[Path]:
    """Where the map of each zone of each scene goes: to `out` if that names a GeoTIFF, else into it."""
    one_file = out.suffix.lower() in GEOTIFF
    if one_file and len(names) > 1:
        raise UserError(f"--out {out} is one file, and there are {len(names)} scenes. Give a folder.")
    other_format = out.suffix.lower() in OTHER_FORMATS and not out.is_dir()
    if other_format or (out.exists() and out.is_dir() == one_file):
        raise UserError(f"--out {out} is neither a folder nor a GeoTIFF. Give a folder, or a name that ends in .tif.")
    paths: dict[str, Path] = {}
    for name in names:
        if name.casefold() in paths:
            raise UserError(f"Two scenes are named {name}, so their maps would be one file. Rename one.")
        paths[name.casefold()] = out if one_file else out / f"{name}.tif"
    pairs = zip(paths.values(), zones, strict=True)
    found = [path.with_suffix(f".utm{zone:02}{path.suffix}") if zone else path for path, own in pairs for zone in own]
    for path in found:
        require_room_for_map(path, kind)
    if earlier := [path for path in paths.values() if path not in found and path.exists()]:
        note(f"Now that each UTM zone gets its own map, these earlier ones are out of date: {listing(earlier, 5)}")
    return found


def require_room_for_map(path: Path, own: str = "map") -> None:
    for kind in KINDS:
        _refuse_foreign(product_path(path, kind), own == EMBEDDING)
    if parcels_path(path).exists():
        from terraflow.mapping.parcels import is_our_summary

        if not is_our_summary(parcels_path(path)):
            raise UserError(f"terraflow did not write {parcels_path(path)}. Choose another --out, or remove it.")


def _refuse_foreign(path: Path, embeds: bool) -> None:
    try:
        kind = output_kind(path)
    except UserError:
        # A local file that is no raster is a wreck. An object may only be out of reach.
        if stands_for(path):
            raise
        return
    if kind is None:
        raise UserError(f"{path} is a raster that terraflow did not write. Choose another --out, or remove it.")
    if embeds != (kind == EMBEDDING):
        raise UserError(f"{path} holds our {kind}, which this would replace. Choose another --out, or remove it.")
