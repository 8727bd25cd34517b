"""`terraflow pretrain`."""

from pathlib import Path

from pydantic import NonNegativeInt

from terraflow.data.corpus import corpus_of
from terraflow.data.sensors import modality_name
from terraflow.data.sources.image import Selection
from terraflow.data.sources.opening import open_scenes
from terraflow.datasets.ssl4eo import is_ssl4eo, open_ssl4eo
from terraflow.errors import UserError, listing
from terraflow.models.folder import require_room_for_model
from terraflow.progress import note
from terraflow.schema import AnyPath, Strict, validated
from terraflow.settings import Config, Masking, SizeName, read_settings
from terraflow.training.plan import WINDOW_FROM_RANDOM
from terraflow.training.pretraining.model import pretrain_model
from terraflow.training.pretraining.start import find_start
from terraflow.verbs.arguments import Data, origins_of


class _Options(Strict):
    model: SizeName | None
    masking: Masking | None
    seed: NonNegativeInt


def pretrain(
    data: Data,
    out: AnyPath,
    *,
    model: str | None = None,
    init: AnyPath | None = "terramind",
    masking: str | None = None,
    seed: int = 0,
    config: Config = None,
) -> Path:
    """Pretrain on unlabelled scenes or on SSL4EO-S12, and return a folder for `train(init=...)`.

    `model` and `masking` overrule the config. After a kill, the same call resumes.
    """
    options = validated(_Options, {"model": model, "masking": masking, "seed": seed}, "pretrain")
    settings, origins, out = read_settings(config), origins_of(data), Path(out)
    own = settings.pretraining.model_copy(update=options.model_dump(exclude={"seed"}, exclude_none=True))
    if own.dates < 2 and own.masking in ("tds", "future"):
        raise UserError(f"{own.masking} masking needs two dates. Set more `dates`, or use --masking random.")
    if unused := sorted(settings.model_fields_set - {"pretraining", "data", "modalities", "precision"}):
        note(f"These settings are not for pretraining, which has its own under `pretraining`: {listing(unused)}")
    require_room_for_model(out, pretrained=True)
    wanted = settings.modalities and [modality_name(name) for name in settings.modalities]
    start = find_start(init, own.model)
    window = start.model.config.window if start else WINDOW_FROM_RANDOM

    if any(map(is_ssl4eo, origins)):
        if len(origins) > 1:
            raise UserError("SSL4EO-S12 comes alone. Give the folder that holds its `train` and `val`.")
        corpus = open_ssl4eo(origins[0], wanted, own.window or 224)
    else:
        scenes = open_scenes(origins, Selection(modalities=wanted, description=settings.data))
        corpus = corpus_of(scenes, own.window, window)
        if absent := [name for name in wanted or () if name not in corpus.bands]:
            raise UserError(f"No scene has {listing(absent)}. Correct `modalities` in the config.")
    pretrain_model(corpus, start, own, out, settings.precision == "float32", options.seed)
    return out
