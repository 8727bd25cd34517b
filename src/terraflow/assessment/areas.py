"""Class areas and accuracies from a stratified sample (Olofsson et al. 2014, equations 1-11)."""

from typing import Any

import numpy as np

from terraflow.assessment.strata import Strata
from terraflow.data.labels.base import Legend
from terraflow.errors import UserError, listing

Z = 1.96


def estimate(counts: np.ndarray, hectares: np.ndarray) -> dict[str, Any]:
    """`counts` has a row for each mapped class and a column for each true one, and `hectares` is what is mapped."""
    sizes, weights = counts.sum(axis=1, keepdims=True), hectares[:, None] / hectares.sum()
    shares = counts / np.maximum(sizes, 1)
    spreads = shares * (1 - shares) / np.maximum(sizes - 1, 1)
    cells, variances = weights * shares, weights**2 * spreads
    true, own, all_strata = cells.sum(axis=0), variances.diagonal(), variances.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        producers = cells.diagonal() / true
        producers_variance = ((1 - producers) ** 2 * own + producers**2 * (all_strata - own)) / true**2
    classes = [
        {
            "mapped_hectares": float(hectares[index]),
            "hectares": _interval(true[index] * hectares.sum(), all_strata[index] * hectares.sum() ** 2),
            "users_accuracy": _interval(shares[index, index], spreads[index, index]) if sizes[index] else None,
            "producers_accuracy": _interval(producers[index], producers_variance[index]) if true[index] else None,
        }
        for index in range(len(counts))
    ]
    return {"samples": int(counts.sum()), "accuracy": _interval(cells.trace(), own.sum()), "classes": classes}


def area_scores(scores: dict[str, Any], strata: Strata, legend: Legend, caution: str | None) -> dict[str, Any]:
    """`scores` are those of the map at the sample."""
    codes, counts = [entry["code"] for entry in scores["classes"]], np.array(scores["confusion"]).T
    sizes = dict(zip(codes, counts.sum(axis=1), strict=True))
    if few := [code for code, pixels in strata.pixels.items() if sizes.get(code, 0) < min(pixels, 2)]:
        raise UserError(
            f"Fewer than two labels lie where the map says {listing(legend.get(code, code) for code in few)}, so what "
            "is really there can't be estimated. Draw a sample with `terraflow sample`, and label all of it."
        )
    result = estimate(counts, np.array([strata.hectares.get(code, 0) for code in codes]))
    pairs = zip(scores["classes"], result["classes"], strict=True)
    named = [{"code": entry["code"], "name": entry["name"]} | own for entry, own in pairs]
    return result | {"classes": named, "probability_sample": caution is None, "caution": caution}


def _interval(value: float, variance: float) -> dict[str, float]:
    """The margin is half of the 95% interval."""
    return {"estimate": float(value), "margin": float(Z * np.sqrt(max(variance, 0)))}
