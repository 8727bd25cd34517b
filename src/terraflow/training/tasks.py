"""What differs between maps of classes, values and risk: the loss, the calibration, and how an epoch is judged."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from torch import Tensor
from torch.nn import functional

from terraflow.assessment.reliability import Reliability
from terraflow.assessment.tally import ClassTally, RiskTally, ValueTally
from terraflow.errors import UserError
from terraflow.models.answers import answers
from terraflow.models.config import ModelConfig
from terraflow.nn.losses import segmentation_loss
from terraflow.nn.segmenter import blended
from terraflow.training.held_out import HeldOut
from terraflow.training.plan import Plan

Scores = dict[str, Any]

# Where validation finds no skill, the map is nearly flat, and never upside down.
LEAST_SLOPE = 0.01
LEAST_WEIGHT = 0.01
PIXELS_FITTED = 2**16


class Task(ABC):
    """Targets are positions among the classes, or values, and NaN where there is none."""

    measure: str  # the score that chooses the epoch
    title: str
    sign = 1

    def __init__(self, config: ModelConfig, plan: Plan) -> None:
        self.config, self.plan = config, plan
        self.is_final = False  # else a fold may lack what only all folds together need

    @abstractmethod
    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """A proper scoring rule, over the labelled pixels."""

    @abstractmethod
    def score(self, config: ModelConfig, mapped: np.ndarray, targets: np.ndarray) -> Scores:
        """`mapped` is by pixel and output."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.misfit(outputs, targets)

    def shown(self, targets: np.ndarray, mapped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A window's labels and its map, as files hold them."""
        return targets, mapped[0]

    def harmed(self, scores: Scores, reference: Scores) -> bool:
        return bool(scores[self.measure] < reference[self.measure] - 0.005)

    def scores(self, config: ModelConfig, held_out: HeldOut) -> Scores:
        return self.score(config, answers(config, list(held_out.paths)).numpy(), held_out.targets.numpy())

    def calibrated(self, held_out: HeldOut) -> ModelConfig:
        """The fewer the places that were held out, the nearer the paths' weights stay to each other."""
        few = held_out.thinned(PIXELS_FITTED)
        paths, doubt = few.paths[..., None, None], 2 / held_out.cells**0.5

        @torch.enable_grad()
        def cost(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.tensor(numbers, dtype=torch.float32, requires_grad=True)
            total = self.misfit(torch.tensordot(weights, paths, 1), few.targets[:, None, None])
            total = total + doubt * ((weights - weights.mean()).square().sum() + (weights.sum() - 1) ** 2 / 40)
            return total.item(), torch.autograd.grad(total, weights)[0].double().numpy()

        even = np.full(len(paths), 1 / len(paths))
        blend = minimize(cost, even, jac=True, bounds=[(LEAST_WEIGHT, 10)] * len(even), tol=1e-5).x
        return self.config.model_copy(update={"blend": tuple(blend.tolist())})


class Classify(Task):
    measure, title = "miou", "mIoU"

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return segmentation_loss(outputs, targets.nan_to_num(-1).long(), 0)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return segmentation_loss(outputs, targets.nan_to_num(-1).long(), self.plan.dice_weight)

    def shown(self, targets: np.ndarray, mapped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes = np.array([*self.config.classes, np.nan])
        return codes[np.nan_to_num(targets, nan=-1).astype(int)], codes[mapped.argmax(axis=0)]

    def score(self, config: ModelConfig, mapped: np.ndarray, targets: np.ndarray) -> Scores:
        codes, tally, reliability = np.array(config.classes, float), ClassTally(config.legend, ()), Reliability()
        tally.add({None: (codes[targets.astype(int)], codes[mapped.argmax(axis=1)])})
        reliability.add(mapped.max(axis=1), mapped.argmax(axis=1) == targets)
        return tally.scores() | reliability.scores()


class Regress(Task):
    measure, title, sign = "rmse", "RMSE", -1

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        assert self.config.target
        mean, std = self.config.target
        return _mean((outputs[:, 0] - (targets.nan_to_num() - mean) / std).square(), targets)

    def harmed(self, scores: Scores, reference: Scores) -> bool:
        return bool(scores["rmse"] > 1.01 * reference["rmse"])

    def calibrated(self, held_out: HeldOut) -> ModelConfig:
        """Values have no temperature."""
        blend = super().calibrated(held_out).blend
        return self.config.model_copy(update={"blend": tuple(weight / sum(blend) for weight in blend)})

    def score(self, config: ModelConfig, mapped: np.ndarray, targets: np.ndarray) -> Scores:
        tally = ValueTally()
        tally.add({None: (targets.astype(float), mapped[:, 0].astype(float))})
        return tally.scores()


class Risk(Task):
    measure, title = "f1", "F1"

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        hit = (targets == self._disaster).float()
        return _mean(functional.binary_cross_entropy_with_logits(outputs[:, 0], hit, reduction="none"), targets)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.plan.risk_loss == "mse":
            return _mean((outputs[:, 0].sigmoid() - (targets == self._disaster).float()).square(), targets)
        return self.misfit(outputs, targets)

    def calibrated(self, held_out: HeldOut) -> ModelConfig:
        """With a line through the logits, and the threshold that gives the best F1."""
        config, hit = super().calibrated(held_out), (held_out.targets == self._disaster).numpy()
        if hit.all() or not hit.any():
            if self.plan.folds > 1 and not self.is_final:
                return config
            raise UserError(
                "The labels held out for validation show only hit or only spared ground, which gives no threshold. "
                "Label both in more places."
            )
        logits = blended(list(held_out.paths), config.blend).double().numpy()
        line = LogisticRegression().fit(logits, hit)
        slope, intercept = float(line.coef_[0, 0]), float(line.intercept_[0])
        if slope < LEAST_SLOPE:
            slope, intercept = LEAST_SLOPE, float(logit(hit.mean()) - LEAST_SLOPE * logits.mean())
        precision, recall, thresholds = precision_recall_curve(hit, expit(slope * logits[:, 0] + intercept))
        best = (precision * recall / (precision + recall).clip(min=1e-12))[:-1].argmax()
        # Halfway to the next, so that rounding does not decide which side the nearest pixel is on.
        fitted = {
            "slope": slope,
            "intercept": intercept,
            "threshold": float(thresholds[max(best - 1, 0) : best + 1].mean()),
        }
        assert config.risk
        return config.model_copy(update={"risk": config.risk.model_copy(update=fitted)})

    def score(self, config: ModelConfig, mapped: np.ndarray, targets: np.ndarray) -> Scores:
        assert config.risk
        tally = RiskTally(config.risk.threshold)
        tally.add({None: ((targets == self._disaster).astype(float), mapped[:, 0].astype(float))})
        return tally.scores()

    def shown(self, targets: np.ndarray, mapped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.where(np.isnan(targets), np.nan, targets == self._disaster), mapped[0]

    @property
    def _disaster(self) -> int:
        assert self.config.risk
        return self.config.classes.index(self.config.risk.disaster)


def task_for(config: ModelConfig, plan: Plan) -> Task:
    tasks: dict[str, type[Task]] = {"classify": Classify, "regress": Regress, "risk": Risk}
    return tasks[config.task](config, plan)


def _mean(losses: Tensor, targets: Tensor) -> Tensor:
    labelled = ~targets.isnan()
    return torch.where(labelled, losses, 0).sum() / labelled.sum().clamp(min=1)
