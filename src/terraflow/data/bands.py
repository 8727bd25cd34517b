"""Which band is which."""

from collections.abc import Sequence

from terraflow.data.raster import Raster
from terraflow.data.scene_file import SCENE_FILE, Stated
from terraflow.data.sensors import CLOUD_MASKS, band_name, numbered_bands, usual_bands
from terraflow.errors import UserError, listing


def name_bands(raster: Raster, modality: str, mentioned: Sequence[str], stated: Stated) -> dict[str, int]:
    """Each band's name, with its index in the file. `mentioned` are the bands in the file's name."""
    if modality in CLOUD_MASKS:
        return {modality: 1}
    count = len(raster.descriptions)
    usual = usual_bands(modality)
    described = [band_name(modality, text) for text in raster.descriptions if text]
    in_file_name = [band_name(modality, text.upper()) for text in mentioned]
    has_names = len(set(described)) == count

    if count == 1 and len(usual) == 1:
        names = list(usual)
    elif count == 1 and len(in_file_name) == 1:
        names = in_file_name
    elif stated.bands:
        names = [band_name(modality, name) for name in stated.bands]
        if len(set(names)) != count or len(names) != count:
            raise UserError(
                f"{raster.path} has {count} bands, and {SCENE_FILE} lists {listing(names)} for {modality}. "
                "List every band once, in the file's order."
            )
    elif not usual:
        names = described if has_names else list(numbered_bands(count))
    elif has_names and set(described) & set(usual):
        names = described
    elif count == len(usual) and len(in_file_name) == count and set(in_file_name) == set(usual):
        names = in_file_name
    elif count == len(usual) and not has_names and not set(described) & {*usual, *CLOUD_MASKS}:
        names = list(usual)
    else:
        found = f"the bands {listing(described)}" if has_names else f"{count} unnamed band{'s' * (count > 1)}"
        raise UserError(
            f"{raster.path} has {found}, and {modality} has {listing(usual)}.\n{how_to_name(modality, usual)}"
        )
    return {name: index for index, name in enumerate(names, start=1)}


def how_to_name(modality: str, bands: tuple[str, ...]) -> str:
    example = ", ".join(bands[:2]) + ", ..." * (len(bands) > 2)
    return f"Name the file's bands, in its order, in {SCENE_FILE}:  {modality}: {{bands: [{example}]}}"
