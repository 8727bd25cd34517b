"""What differs between maps of classes, values and risk: the loss, and how an epoch is judged."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from torch import Tensor
from torch.nn import functional

from terraflow.assessment.tally import ClassTally, RiskTally, ValueTally
from terraflow.errors import UserError
from terraflow.models.answers import answers
from terraflow.models.config import ModelConfig
from terraflow.nn.losses import segmentation_loss
from terraflow.training.plan import Plan

Scores = dict[str, Any]

LOGITS = np.linspace(-16, 16, 3201)
# Where validation finds no skill, the map is nearly flat, and never upside down.
LEAST_SLOPE = 0.01


class Task(ABC):
    """Targets are positions among the classes, or values, and NaN where there is none."""

    measure: str  # the score that chooses the epoch
    title: str
    sign = 1

    def __init__(self, config: ModelConfig, plan: Plan) -> None:
        self.config, self.plan = config, plan
        self.reset()

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def add(self, outputs: Tensor, targets: Tensor) -> None:
        """A batch of validation windows."""

    @abstractmethod
    def scores(self) -> Scores: ...

    def settled(self, scores: Scores) -> ModelConfig:
        """The model's description, with what the kept epoch's validation has decided."""
        return self.config


class Classify(Task):
    measure, title = "miou", "mIoU"

    def reset(self) -> None:
        self._tally = ClassTally(self.config.legend, ())

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return segmentation_loss(outputs, targets.nan_to_num(-1).long(), self.plan.dice_weight)

    def add(self, outputs: Tensor, targets: Tensor) -> None:
        codes, labelled = np.array(self.config.classes), ~targets.isnan()
        truth, mapped = (codes[each[labelled].long().cpu().numpy()] for each in (targets, outputs.max(dim=1).indices))
        self._tally.add({None: (truth, mapped)})

    def scores(self) -> Scores:
        return self._tally.scores()


class Regress(Task):
    measure, title, sign = "rmse", "RMSE", -1

    def reset(self) -> None:
        self._tally = ValueTally()

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        assert self.config.target
        mean, std = self.config.target
        return _mean((outputs[:, 0] - (targets.nan_to_num() - mean) / std).square(), targets)

    def add(self, outputs: Tensor, targets: Tensor) -> None:
        truth, mapped = (each.double().cpu().numpy() for each in (targets, answers(self.config, outputs)[:, 0]))
        self._tally.add({None: (truth, mapped)})

    def scores(self) -> Scores:
        return self._tally.scores()


class Risk(Task):
    """Each epoch is calibrated, and scored at the threshold that suits it best."""

    measure, title = "f1", "F1"

    def reset(self) -> None:
        self._counts = np.zeros((2, len(LOGITS)))  # of spared and of hit pixels

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        logits, hit = outputs[:, 0], self._hit(targets).float()
        if self.plan.risk_loss == "mse":
            return _mean((logits.sigmoid() - hit).square(), targets)
        return _mean(functional.binary_cross_entropy_with_logits(logits, hit, reduction="none"), targets)

    def add(self, outputs: Tensor, targets: Tensor) -> None:
        labelled = ~targets.isnan()
        bins = LOGITS[:-1].searchsorted(outputs[:, 0][labelled].cpu().numpy())
        hit = self._hit(targets)[labelled].cpu().numpy()
        self._counts += np.bincount(hit * len(LOGITS) + bins, minlength=self._counts.size).reshape(2, -1)

    def scores(self) -> Scores:
        if not self._counts.any(axis=1).all():
            raise UserError(
                "The labels held out for validation show only hit or only spared ground, which gives no threshold. "
                "Label both in more places."
            )
        hit, bins = self._counts.nonzero()
        logits, weights = LOGITS[bins], self._counts[hit, bins]
        line = LogisticRegression().fit(logits[:, None], hit, weights)
        slope, intercept = float(line.coef_[0, 0]), float(line.intercept_[0])
        if slope < LEAST_SLOPE:
            slope, intercept = (
                LEAST_SLOPE,
                float(logit(np.average(hit, weights=weights)) - LEAST_SLOPE * np.average(logits, weights=weights)),
            )
        chances = expit(slope * logits + intercept)
        precision, recall, thresholds = precision_recall_curve(hit, chances, sample_weight=weights)
        best = (precision * recall / (precision + recall).clip(min=1e-12))[:-1].argmax()
        tally = RiskTally(float(thresholds[best]))
        tally.count(hit.astype(bool), chances, weights)
        return tally.scores() | {"slope": slope, "intercept": intercept}

    def settled(self, scores: Scores) -> ModelConfig:
        assert self.config.risk
        risk = self.config.risk.model_copy(update={key: scores[key] for key in ("slope", "intercept", "threshold")})
        return self.config.model_copy(update={"risk": risk})

    def _hit(self, targets: Tensor) -> Tensor:
        assert self.config.risk
        return targets == self.config.classes.index(self.config.risk.disaster)


TASKS: dict[str, type[Task]] = {"classify": Classify, "regress": Regress, "risk": Risk}


def _mean(losses: Tensor, targets: Tensor) -> Tensor:
    labelled = ~targets.isnan()
    return torch.where(labelled, losses, 0).sum() / labelled.sum().clamp(min=1)
