"""The same training step in PyTorch."""

import os
from collections.abc import Callable
from functools import partial
from itertools import repeat

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from experiments.timing.pillow_episodes import PillowEpisodes
from experiments.timing.torch_networks import NETWORKS
from ulda_jax import Config
from ulda_jax.files import DiskArray


def torch_steps(
    config: Config,
    pixels: DiskArray,
    *,
    channels_last: bool = True,
    compiled: bool = False,
    augmenting: bool = True,
) -> Callable[[int], float]:
    """A function that takes so many steps, and returns the last loss.

    Without `augmenting` it repeats one batch, on the device: what no data loader could better.
    """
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
        parameters,
        config.learning_rate,
        weight_decay=config.weight_decay,
        fused=device == "cuda" or None,
    )
    count = config.episodes_per_step
    labels = (
        torch.arange(config.ways, device=device).repeat_interleave(config.queries).repeat(count)
    )
    workers = min(os.cpu_count() or 1, 16) if augmenting else 0
    loader = torch.utils.data.DataLoader(
        PillowEpisodes(config, pixels),
        batch_size=count,
        num_workers=workers,
        pin_memory=device == "cuda",
        # PyTorch's own default, but this process was spawned.
        multiprocessing_context="fork" if workers else None,
    )

    def placed(batch: list[torch.Tensor]) -> list[torch.Tensor]:
        *sets, turns = (x.flatten(0, 1).to(device, non_blocking=True) for x in batch)
        return [*(x.contiguous(memory_format=layout) for x in sets), turns]

    batches = map(placed, loader) if augmenting else repeat(placed(next(iter(loader))))

    def embed(images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=config.precision == "bfloat16"):
            return network(images).float().reshape(count, -1, size)

    def loss_of(support: torch.Tensor, query: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
        means = embed(support).view(count, config.ways, config.shots, size).mean(2)
        features = embed(query)
        logits = -scale * (features[:, :, None] - means[:, None]).square().mean(-1)
        loss = cross_entropy(logits.flatten(0, 1), labels)
        if "r" in config.query_augment:
            guesses = turns_head(features.flatten(0, 1))
            loss = loss + config.rotation_weight * cross_entropy(guesses, turns)
        return loss

    forward = torch.compile(loss_of) if compiled else loss_of

    def steps(number: int) -> float:
        for _ in range(number):
            loss = forward(*next(batches))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    return steps
