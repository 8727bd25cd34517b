"""Gather a scene's images, and what is left out, each with its reason."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from odc.geo.geom import Geometry

from terraflow.data.raster_file import RasterFile
from terraflow.data.sensors import CLOUD_MASKS, SENSORS, modality_name
from terraflow.data.sources.image import Image, Name, Selection
from terraflow.data.sources.naming import NAMELESS, names_labels
from terraflow.errors import missing_extra
from terraflow.stated import SCENE_FILE, Search, Stated

if TYPE_CHECKING:
    from terraflow.data.cube import Variable

LABELS, OUTPUT, NO_RASTER = "labels are never an input", "written by terraflow", "not a raster or a data cube"
OUT_OF_PERIOD, IGNORED, UNUSED = "outside the period", f"ignored in {SCENE_FILE}", "a modality that is not in use"
IN_PRODUCT, IN_VRT, DATES = "a part of its product that is not needed", "read through a VRT", "read for its dates"
REACHES_EVENT = "its name has a date on or after the event, which it may show"
UNSURPRISING = (LABELS, OUTPUT, OUT_OF_PERIOD, IGNORED, IN_PRODUCT, IN_VRT, DATES)


class Survey:
    def __init__(self, stated: dict[str, Stated], selection: Selection) -> None:
        self.stated, self.selection = stated, selection
        self.modalities: set[str] = set()  # of all that was found, in use or not
        self.dated: set[str] = set()
        self.left_out: dict[str, str] = {}
        self._found: list[tuple[str, Image]] = []

    def about(self, modality: str) -> Stated:
        return self.stated.get(modality) or _NOTHING

    def add_images(self, file: str, images: Iterable[Image]) -> None:
        for image in images:
            self._found.append((f"{file}, variable {image.part}" if image.part else file, image))
            self.modalities.add(image.name.modality)
            if image.name.time:
                self.dated.add(image.name.modality)

    def add_variables(self, file: str, variables: Sequence["Variable"], name: Name, named: Sequence[str] = ()) -> None:
        from terraflow.data.sources.variables import images_of

        self.add_images(file, images_of(variables, name, {*self.stated, *(self.selection.modalities or ()), *named}))
        if not variables:
            self.left_out[file] = "no variable has the axes x and y, or lon and lat"

    def add_xarray(self, cube: Any, modality: str = NAMELESS) -> None:
        from terraflow.data.cube import variables_of

        named = [modality_name(modality)] * (modality != NAMELESS)
        title = " ".join(["the xarray object", *named])
        if names_labels(modality):
            self.left_out[title] = LABELS
        else:
            name = Name(modality_name(modality), None, product=modality)
            self.add_variables(title, variables_of(cube, Path(title)), name, named)

    def add_catalogue(self, search: Search, folder: Path) -> Geometry:
        """Returns the area that was searched."""
        try:
            from terraflow.data.sources.catalogue import area_of, search_catalogue
        except ModuleNotFoundError as error:
            raise missing_extra("Reading from a catalogue") from error
        area = area_of(search, folder)
        self.add_images("the catalogue", search_catalogue(search, area, self.selection, self.stated))
        return area

    def inputs(self) -> list[Image]:
        """The images to use. Files that give none join `left_out`."""
        chips = {image.name.chip for _, image in self._found if image.name.time or image.name.modality in SENSORS}
        judged = [(file, image, self._objection(image, chips)) for file, image in self._found]
        mosaics = {image.raster for _, image, reason in judged if not reason and isinstance(image.raster, RasterFile)}
        if parts := {part.resolve() for raster in mosaics for part in raster.parts}:
            judged = [
                (file, each, IN_VRT if each.raster.path.resolve() in parts else why) for file, each, why in judged
            ]
        used = {file for file, _, reason in judged if not reason}
        self.left_out |= {file: reason for file, _, reason in judged if reason and file not in used}
        return [image for _, image, reason in judged if not reason]

    def _objection(self, image: Image, chips: set[str]) -> str | None:
        name = image.name
        if image.part and (
            names_labels(image.part) or image.part.casefold() == self.selection.label_variable.casefold()
        ):
            return LABELS
        if self.about(name.modality).ignore:
            return IGNORED
        if not self.selection.in_period(name.time):
            return OUT_OF_PERIOD
        if not name.time and name.modality in (*self.dated, *CLOUD_MASKS):
            return f"no date in its name, which {name.modality} needs; write it as YYYY-MM-DD or YYYYMMDD"
        if name.stray:
            return f"unknown, so it may be the answer in disguise; admit it under `data`:  {name.modality}: {{}}"
        if not name.time and name.modality not in (*SENSORS, *self.stated):
            key = name.home[-1] if name.home and name.modality in chips else name.modality
            return (
                "undated and unknown, so it may be the answer in disguise; "
                f"put a date (YYYY-MM-DD) in its name, or admit it in {SCENE_FILE}:  {key}: {{}}"
            )
        return None if self.selection.wants(name.modality) else UNUSED


_NOTHING = Stated()
