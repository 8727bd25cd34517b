"""Sort a scene's files into images and those left out, each with its reason."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from odc.geo.geom import Geometry

from terraflow.data.formats import RASTER_FILES, is_archive, is_cube
from terraflow.data.raster_file import OUTPUT_TAG, RasterFile, open_raster
from terraflow.data.sensors import CLOUD_MASKS, SENSORS, modality_name
from terraflow.data.sources.image import Image, Name, Selection
from terraflow.data.sources.listing import list_files
from terraflow.data.sources.naming import NAMELESS, names_labels, parse_name, timestamps
from terraflow.data.sources.products import product_names
from terraflow.data.sources.stacks import DATE_LISTS, dated_bands, split_stack
from terraflow.errors import UserError, missing_extra
from terraflow.stated import SCENE_FILE, Search, Stated

LABELS, OUTPUT, NO_RASTER = "labels are never an input", "written by terraflow", "not a raster or a data cube"
OUT_OF_PERIOD, IGNORED, UNUSED = "outside the period", f"ignored in {SCENE_FILE}", "a modality that is not in use"
IN_PRODUCT, IN_VRT, DATES = "a part of its product that is not needed", "read through a VRT", "read for its dates"
UNSURPRISING = (LABELS, OUTPUT, OUT_OF_PERIOD, IGNORED, IN_PRODUCT, IN_VRT, DATES)


class Survey:
    def __init__(self, stated: dict[str, Stated], selection: Selection) -> None:
        self.stated, self.selection = stated, selection
        self.modalities: set[str] = set()  # of all that was found, in use or not
        self.left_out: dict[str, str] = {}
        self._found: list[tuple[str, Image]] = []
        self._dated: set[str] = set()
        self._stack_folders: set[Path] = set()

    def add_files(self, root: Path) -> None:
        """Those of a folder or an archive, or one file."""
        paths = list_files(root)
        alone = paths == [root]
        folder = root.parent if alone or is_archive(root) else root
        base = folder if alone else root
        labels = {(start / path).resolve() for path in self.selection.labels for start in (Path(), folder)}
        products, lists = product_names(paths), defaultdict(list)
        for path in root.parent.iterdir() if alone else paths:
            if path.suffix.lower() in DATE_LISTS:
                lists[path.parent].append(path)
        for path in paths:
            relative = path.relative_to(base)
            name = parse_name(relative, self.stated)
            entry = self.stated.get(name.modality, Stated())
            if product := products.get(path):
                name = replace(product, modality=name.modality) if entry.files else product
            self.modalities.add(name.modality)
            if names_labels(*relative.parts, claimed=bool(entry.files)) or _is_among(path, labels):
                reason: str | None = LABELS
            elif path in products and not product:
                reason = IN_PRODUCT
            elif is_cube(path):
                reason = self._add_cube(path, relative, alone)
            elif path.suffix.lower() in RASTER_FILES:
                reason = self._add_raster(path, relative, name, folder, lists[path.parent])
            else:
                reason = NO_RASTER
            if reason:
                self.left_out[relative.as_posix()] = reason
        for path in (path for parent in self._stack_folders for path in lists[parent] if path.is_relative_to(root)):
            self.left_out[path.relative_to(base).as_posix()] = DATES

    def add_cube(self, cube: Any, modality: str = NAMELESS) -> None:
        """An xarray object."""
        from terraflow.data.cube import variables_of

        path = Path(f"the xarray object {modality}" if modality != NAMELESS else "the xarray object")
        name = Name(modality_name(modality), None, product=modality)
        expected = [name.modality] * (modality != NAMELESS)
        if (
            reason := LABELS
            if names_labels(modality)
            else self._add_variables(path, variables_of(cube, path), name, expected)
        ):
            self.left_out[str(path)] = reason

    def add_catalogue(self, search: Search, folder: Path) -> Geometry:
        """Returns the area that was searched."""
        try:
            from terraflow.data.sources.catalogue import area_of, search_catalogue
        except ModuleNotFoundError as error:
            raise missing_extra("Reading from a catalogue") from error
        area = area_of(search, folder)
        self.add_images("the catalogue", search_catalogue(search, area, self.selection, self.stated))
        return area

    def add_images(self, file: object, images: Iterable[Image]) -> None:
        for image in images:
            self._found.append((f"{file}, variable {image.part}" if image.part else str(file), image))
            self.modalities.add(image.name.modality)
            if image.name.time:
                self._dated.add(image.name.modality)

    def inputs(self) -> list[Image]:
        """The images to use. The others join `left_out`."""
        chips = {image.name.chip for _, image in self._found if image.name.time or image.name.modality in SENSORS}
        reasons = [self._objection(image, chips) for _, image in self._found]
        kept = [image.raster for (_, image), reason in zip(self._found, reasons, strict=True) if not reason]
        parts = {part.resolve() for raster in set(kept) if isinstance(raster, RasterFile) for part in raster.parts}
        if parts:
            reasons = [
                IN_VRT if each.raster.path.resolve() in parts else why
                for (_, each), why in zip(self._found, reasons, strict=True)
            ]
        used = {file for (file, _), reason in zip(self._found, reasons, strict=True) if not reason}
        for (file, _), reason in zip(self._found, reasons, strict=True):
            if reason and file not in used:
                self.left_out[file] = reason
        return [image for (_, image), reason in zip(self._found, reasons, strict=True) if not reason]

    def _add_raster(self, path: Path, relative: Path, name: Name, folder: Path, lists: Sequence[Path]) -> str | None:
        series = name if name.scaling else parse_name(relative, self.stated, series=True)
        stated = self.stated.get(series.modality, Stated())
        spans_dates = bool(stated.dates) or (
            len({time.date() for time in timestamps(path.stem)}) > 1 and not name.scaling
        )
        if self.stated.get(name.modality, Stated()).ignore:
            return IGNORED
        if name.time and not spans_dates and not self.selection.in_period(name.time):
            self._dated.add(name.modality)
            return OUT_OF_PERIOD
        try:
            raster = open_raster(path)
        except UserError as error:
            # A broken file that nobody asked for stops nothing.
            if (name.time or series.modality in (*SENSORS, *self.stated)) and self.selection.wants(series.modality):
                raise
            return str(error).removeprefix(f"{path} ").partition(". ")[0]
        if OUTPUT_TAG in raster.tags:
            return OUTPUT
        if planes := dated_bands(raster, replace(series, time=None) if spans_dates else series, stated, folder, lists):
            self._stack_folders.add(path.parent)
            self.add_images(relative.as_posix(), split_stack(raster, series, planes))
        else:
            self.add_images(relative.as_posix(), [Image(name, raster, dict(enumerate(raster.descriptions, start=1)))])
        return None

    def _add_cube(self, path: Path, relative: Path, alone: bool) -> str | None:
        from terraflow.data.cube import open_cube

        name = parse_name(
            relative.with_suffix("") if path.suffix.lower() == ".zip" else relative, self.stated, series=True
        )
        if self.stated.get(name.modality, Stated()).ignore:
            return IGNORED
        variables = open_cube(path)
        if not any(variable.times[0] for variable in variables) and not alone:
            name = parse_name(relative, self.stated)
        if alone and name.modality not in (*SENSORS, *self.stated, *(self.selection.modalities or ())):
            # The file is named for its place.
            name = replace(name, modality=NAMELESS)
        return self._add_variables(relative, variables, name)

    def _add_variables(self, file: Path, variables: Sequence[Any], name: Name, named: Sequence[str] = ()) -> str | None:
        from terraflow.data.sources.variables import images_of

        expected = {*self.stated, *(self.selection.modalities or ()), *named}
        self.add_images(file.as_posix(), images_of(variables, name, expected))
        return None if variables else "no variable has the axes x and y, or lon and lat"

    def _objection(self, image: Image, chips: set[str]) -> str | None:
        name = image.name
        if image.part and names_labels(image.part):
            return LABELS
        if self.stated.get(name.modality, Stated()).ignore:
            return IGNORED
        if not self.selection.in_period(name.time):
            return OUT_OF_PERIOD
        if not name.time and name.modality in (*self._dated, *CLOUD_MASKS):
            return f"no date in its name, which {name.modality} needs; write it as YYYY-MM-DD or YYYYMMDD"
        if not name.time and name.modality not in (*SENSORS, *self.stated):
            key = name.home[-1] if name.home and name.modality in chips else name.modality
            return (
                "undated and unknown, so it may be the answer in disguise; "
                f"put a date (YYYY-MM-DD) in its name, or admit it in {SCENE_FILE}:  {key}: {{}}"
            )
        return None if self.selection.wants(name.modality) else UNUSED


def _is_among(path: Path, labels: set[Path]) -> bool:
    """Whether it is one of the label files, or lies in a folder of them."""
    if not labels:
        return False
    return (resolved := path.resolve()) in labels or not labels.isdisjoint(resolved.parents)
