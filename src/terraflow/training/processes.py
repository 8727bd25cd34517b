"""The processes that share a run: ours to start on one machine, or started by torchrun or SLURM on any number."""

from dataclasses import dataclass
from typing import Any

import torch
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment

from terraflow.errors import UserError


@dataclass(frozen=True)
class Processes:
    devices: int = 1  # on each node
    nodes: int = 1

    def __post_init__(self) -> None:
        cluster, count = self._cluster(), self.devices * self.nodes
        if 0 < torch.cuda.device_count() < self.devices:
            raise UserError(
                f"`devices` is {self.devices}, and this machine has {torch.cuda.device_count()} GPUs. Lower it."
            )
        if (cluster.world_size() if cluster else self.devices) != count:
            raise UserError(f"`devices` and `nodes` make {count} processes. Start as many with torchrun or srun.")

    @property
    def is_first(self) -> bool:
        return not (cluster := self._cluster()) or cluster.global_rank() == 0

    def claim_gpu(self) -> None:
        """So that the work before training is spread over the GPUs too."""
        if (cluster := self._cluster()) and torch.cuda.is_available():
            torch.cuda.set_device(cluster.local_rank())

    def for_trainer(self) -> dict[str, Any]:
        cluster = self._cluster()
        # Lightning's other way to start processes would run the user's whole script in each.
        strategy = "ddp" if cluster else "ddp_spawn" if self.devices > 1 else "auto"
        plugins = cluster or LightningEnvironment()
        return {"devices": self.devices, "num_nodes": self.nodes, "strategy": strategy, "plugins": plugins}

    def _cluster(self) -> ClusterEnvironment | None:
        if self.devices * self.nodes > 1 and TorchElasticEnvironment.detect():
            return TorchElasticEnvironment()
        if self.devices * self.nodes > 1 and SLURMEnvironment.detect():
            cluster = SLURMEnvironment(auto_requeue=False)
            return cluster if cluster.world_size() > 1 else None
        return None
