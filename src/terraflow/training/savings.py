"""What a model can do without, in tokens and in precision."""

from copy import deepcopy

from torch import nn

from terraflow.models.config import ModelConfig
from terraflow.nn.segmenter import Segmenter
from terraflow.nn.sizes import PATCH, TOKENS_PER_WINDOW
from terraflow.nn.transformer import Block
from terraflow.progress import note
from terraflow.training.answering import held_out_of
from terraflow.training.ground import Ground
from terraflow.training.plan import Plan, quota_of
from terraflow.training.tasks import task_for


def safe_savings(network: Segmenter, config: ModelConfig, plan: Plan, ground: Ground) -> ModelConfig:
    """Fewer tokens and bfloat16, as far as they cost next to nothing against a window's fill of tokens in float32."""
    most = max(TOKENS_PER_WINDOW * PATCH**2 // plan.window**2, plan.tokens_per_patch or 1)
    ample = config.quota and quota_of(ground, most)
    exact = config.model_copy(update={"quota": ample, "bfloat16": False})
    task, reference = task_for(exact, plan), held_out_of(network, exact, plan, ground)
    scoring, rounded = task.calibrated(reference), _rounded(network)
    double = config.quota and quota_of(ground, min(2 * (plan.tokens_per_patch or 1), most))
    ways = [(quota, bfloat16) for quota in (config.quota, double, ample) for bfloat16 in (True, False)]
    for quota, bfloat16 in [way for index, way in enumerate(ways) if way not in (*ways[:index], (ample, False))]:
        cheaper = config.model_copy(update={"quota": quota, "bfloat16": bfloat16})
        held_out = held_out_of(rounded if bfloat16 else network, cheaper, plan, ground)
        if not task.harmed(task.scores(scoring, held_out), task.scores(scoring, reference)):
            break
    else:
        cheaper = exact
    if cheaper.quota != config.quota:
        note("This model needs more tokens than most, so it maps more slowly.")
    if not cheaper.bfloat16:
        note("bfloat16 would harm this model, so it maps in float32.")
    return cheaper


def _rounded(network: Segmenter) -> Segmenter:
    """Weights and each layer's output in bfloat16's precision, so that any machine can check what others will use."""
    rounded = deepcopy(network).bfloat16().float()
    for module in rounded.modules():
        if isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d | Block):
            module.register_forward_hook(lambda _, __, output: output.bfloat16().float())
    if rounded.detail:
        rounded.detail.register_forward_pre_hook(lambda _, inputs: tuple(each.bfloat16().float() for each in inputs))
    return rounded
