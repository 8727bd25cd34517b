"""Harden a batch of windows against another tint, clouds, a missing sensor, an early year and a short history."""

import torch
from torch import Tensor

from terraflow.models.preparation import Inputs
from terraflow.nn.history import NO_DATA, forgotten_years
from terraflow.nn.segmenter import HISTORY
from terraflow.nn.series import Series, seen_images
from terraflow.training.plan import Plan


def disturbed(inputs: Inputs, plan: Plan) -> Inputs:
    like = next(iter(inputs.values())).values
    samples, device = len(like), like.device
    shift = plan.shift_days * torch.randn(samples, 1, device=device)
    dated = {name: series for name, series in inputs.items() if series.days is not None}
    gone = dict(zip(dated, _dropped(list(dated.values()), plan), strict=True))
    result = {}
    for name, (values, days, valid) in inputs.items():
        if name == HISTORY:
            forgotten = forgotten_years(*values.shape[:2]).to(device)
            result[name] = Series(values.masked_fill(forgotten[..., None, None, None], NO_DATA), None)
            continue
        assert valid is not None
        # A random gain and offset for each band of each image, so that a scene can't be recognised by its tint.
        gain, offset, lift = torch.randn(3, *values.shape[:3], 1, 1, device=device)
        offset = plan.jitter * offset + plan.static_jitter * lift * (days is None)
        if days is not None:
            days, valid = days + shift, valid & ~gone[name][..., None, None]
        values = torch.addcmul(offset, values, 1 + plan.jitter * gain).mul_(valid[:, :, None].to(values))
        result[name] = Series(values, days, valid)
    return result


def _dropped(dated: list[Series], plan: Plan) -> list[Tensor]:
    """By sample and image. A sample that would be left with nothing loses nothing."""
    seen = list(map(seen_images, dated))
    gone = [
        (torch.rand(own.shape, device=own.device) < plan.drop_dates)
        | (torch.rand(len(own), 1, device=own.device) < plan.drop_modalities)
        for own in seen
    ]
    left = sum((own & ~lost).sum(dim=1, keepdim=True) for own, lost in zip(seen, gone, strict=True))
    return [lost & (left > 0) for lost in gone]
