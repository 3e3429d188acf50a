"""What made a classifier or a report, for the record."""

import platform
from collections import Counter
from typing import Any

import jax
import numpy as np
import scipy

import ulda_jax
from ulda_jax.adaptation.weighing import is_tuned
from ulda_jax.importers.cells import ACCEPTED, ORIGINS
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.store.describing import describe_model


def made_by(snapshot: Snapshot, tuned_share: float) -> dict[str, Any]:
    answers, settings = snapshot.answers, snapshot.settings
    events = (answers.events[entry.name] for entry in answers.entries)
    origins = Counter(ACCEPTED if event.accepted else event.origin for event in events)
    return {
        "versions": {x.__name__: x.__version__ for x in (ulda_jax, jax, np, scipy)}
        | {"python": platform.python_version()},
        "model": describe_model(snapshot.features.model),
        "settings": {name: getattr(settings, name) for name in ("head", "refine", "group")},
        "seed": settings.seed,
        "labels": {origin: origins[origin] for origin in ORIGINS},
    } | ({"tuned_share": tuned_share} if is_tuned(snapshot.features.model) else {})
