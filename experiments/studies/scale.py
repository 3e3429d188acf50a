"""How the time and memory of choosing and fitting grow with a folder."""

import time
import tracemalloc
from tempfile import TemporaryFile

import numpy as np

from experiments.studies.study import Study, report
from ulda_jax import load_model, propagation

_SIZES = 20_000, 200_000
_BUDGET = 30
_SAMPLE = 5000  # on which a project builds its graph


def scale(study: Study) -> None:
    """CPU time and memory of choosing and fitting, on 20,000 and 200,000 synthetic features."""
    width, rows = load_model(study.model).feature_size, []
    for size in study.chosen(map(str, _SIZES)):
        for seed in study.seeds:
            random = np.random.default_rng(seed)
            labels, centres = random.integers(10, size=int(size)), random.normal(size=(10, width))
            with TemporaryFile() as file:  # as the feature cache gives them
                pool = np.memmap(file, np.float32, "w+", shape=(len(labels), width))
                for piece in np.array_split(np.arange(len(pool)), 100):
                    pool[piece] = random.normal(centres[labels[piece]], 3)
                tracemalloc.start()  # which slows things, so the times are of a second run
                _timed(pool, labels)
                peak = {"Peak allocated (MB)": tracemalloc.get_traced_memory()[1] / 1e6}
                tracemalloc.stop()
                measures, started = _timed(pool, labels) | peak, time.process_time()
                propagation.duplicate_groups(pool)
                measures["All near-duplicates (ms)"] = 1000 * (time.process_time() - started)
            rows.append({"variant": size, "seed": seed, "measures": measures})
    report(study, rows)


def _timed(pool: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    times = [time.process_time()]
    graph = propagation.neighbour_graph(pool[:_SAMPLE])
    times.append(time.process_time())
    picks = propagation.next_rows(graph, pool[:0], labels[:0], _BUDGET)
    times.append(time.process_time())
    classes, indices = np.unique(labels[picks], return_inverse=True)
    linear = propagation.fit_auto(graph, pool[picks], indices).linear
    times.append(time.process_time())
    pieces = np.array_split(pool, len(pool) // 1024 + 1)
    said = np.concatenate([propagation.score(linear, piece).argmax(axis=1) for piece in pieces])
    times.append(time.process_time())
    titles = (f"{stage} (ms)" for stage in ("Graph", "Picks", "Fit", "Scores"))
    accuracy = {"Accuracy (%)": 100 * float(np.mean(classes[said] == labels))}
    return dict(zip(titles, 1000 * np.diff(times), strict=True)) | accuracy
