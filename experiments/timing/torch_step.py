"""The same training step in PyTorch."""

import os
from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from experiments.timing.pillow_episodes import PillowEpisodes
from experiments.timing.torch_networks import NETWORKS
from ulda_jax._base.disk_array import DiskArray
from ulda_jax.recipes.config import Config


def torch_steps(config: Config, pixels: DiskArray, channels_last: bool) -> Callable[[int], float]:
    """A function that takes so many steps, and returns the last loss."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    if device == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, as JAX uses by default
    layout = torch.channels_last if channels_last else torch.contiguous_format
    network = NETWORKS[config.backbone or "conv4"](config.channels)
    size = network(torch.zeros(2, config.channels, config.image_size, config.image_size)).shape[1]
    network = network.to(device, memory_format=layout)
    turns_head = nn.Linear(size, 4).to(device)
    scale = nn.Parameter(torch.ones((), device=device))
    parameters = [*network.parameters(), *turns_head.parameters(), scale]
    sgd = partial(torch.optim.SGD, momentum=0.9, nesterov=True)
    optimizer = (sgd if config.optimizer == "sgd" else torch.optim.Adam)(
        parameters, config.learning_rate, weight_decay=config.weight_decay
    )
    count = config.episodes_per_step
    labels = (
        torch.arange(config.ways, device=device).repeat_interleave(config.queries).repeat(count)
    )
    loader = torch.utils.data.DataLoader(
        PillowEpisodes(config, pixels),
        batch_size=count,
        num_workers=min(os.cpu_count() or 1, 16),
        pin_memory=device == "cuda",
        multiprocessing_context="fork",  # PyTorch's own default; this process was spawned
    )
    batches = iter(loader)

    def embed(images: torch.Tensor) -> torch.Tensor:
        images = images.flatten(0, 1).to(device, non_blocking=True, memory_format=layout)
        with torch.autocast(device, torch.bfloat16, enabled=config.precision == "bfloat16"):
            return network(images).float().reshape(count, -1, size)

    def steps(number: int) -> float:
        for _ in range(number):
            support, query, turns = next(batches)
            means = embed(support).view(count, config.ways, config.shots, size).mean(2)
            features = embed(query)
            logits = -scale * (features[:, :, None] - means[:, None]).square().mean(-1)
            loss = cross_entropy(logits.flatten(0, 1), labels)
            if "r" in config.query_augment:
                guesses = turns_head(features.flatten(0, 1))
                loss += config.rotation_weight * cross_entropy(guesses, turns.flatten().to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    return steps
