"""Which band is which."""

import re

from terraflow.data.layer import how_to_name
from terraflow.data.limits import require_within_limit
from terraflow.data.sensors import CLOUD_MASKS, band_name, numbered_bands, usual_bands
from terraflow.data.sources.image import Image
from terraflow.errors import UserError, listing
from terraflow.stated import SCENE_FILE, Stated


def name_bands(image: Image, stated: Stated) -> dict[str, int]:
    """Each band's name, with its index in the raster."""
    modality, path, count = image.name.modality, image.raster.path, len(image.descriptions)
    require_within_limit(count, "bands", path)
    if modality in CLOUD_MASKS:
        return {modality: min(image.descriptions)}
    usual = usual_bands(modality)
    renamed = stated.bands if isinstance(stated.bands, dict) else {}
    described = [band_name(modality, renamed.get(text, text)) for text in image.descriptions.values() if text]
    if usual and not set(described) & set(usual):
        described = [band for text in described if (band := _band_within(modality, text))]
    # A variable is named as the user wrote it, and a file in any case.
    in_name = [
        band_name(modality, renamed.get(text, text if image.part else text.upper())) for text in image.name.bands
    ]
    has_names = len(set(described)) == count

    if count == 1 and len(usual) == 1 and not (image.part and in_name):
        names = list(usual)
    elif count == 1 and len(in_name) == 1:
        names = in_name
    elif isinstance(stated.bands, list):
        names = [band_name(modality, name) for name in stated.bands]
        if len(set(names)) != count or len(names) != count:
            raise UserError(
                f"{path} has {count} bands, and {SCENE_FILE} lists {listing(names)} for {modality}. "
                "List every band once, in the file's order."
            )
    elif not usual:
        names = described if has_names else list(numbered_bands(count))
    elif has_names and set(described) & set(usual):
        names = described
    elif count == len(usual) and len(in_name) == count and set(in_name) == set(usual):
        names = in_name
    elif count == len(usual) and len(in_name) != 1 and not has_names and not set(described) & {*usual, *CLOUD_MASKS}:
        names = list(usual)
    else:
        found = f"the bands {listing(described)}" if has_names else f"{count} unnamed band{'s' * (count > 1)}"
        hint = f"\nIf they are dates:  {modality}: {{dates: dates.csv}}" * (count > len(usual) and not has_names)
        raise UserError(
            f"{path} has {found}, and {modality} has {listing(usual)}.\n{how_to_name(modality, usual)}{hint}"
        )
    return dict(zip(names, image.descriptions, strict=True))


def _band_within(modality: str, text: str) -> str | None:
    """`Sigma0_VV_db` is VV, and `Band 1` is no name at all."""
    if re.fullmatch(r"(band|layer)[ _.]?\d+", text, re.IGNORECASE):
        return None
    found = {band_name(modality, word) for word in re.split(r"[\W_]+", text) if len(word) > 1} & set(
        usual_bands(modality)
    )
    return found.pop() if len(found) == 1 else text
