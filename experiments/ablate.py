"""Run a named study over seeds, and write its table and plot. It resumes.

ulda ablate --study=augmentation --flagfile=mini.flags --epochs=2

The flag file is the base recipe (mini.flags by default). Any training flag changes every run.
Studies score the validation classes unless --eval_split=test is given.
"""

if __name__ == "__main__":  # before the slow imports, which would be made twice
    from experiments.support import start

    start.restart_for_training()

from absl import flags

from experiments.studies import (
    bounds,
    choosing,
    fields,
    finding,
    frozen,
    labels,
    later,
    pretext,
    scale,
    training,
    trust,
    tuning,
)
from experiments.studies.study import Study
from experiments.support import options
from experiments.support.command import Command
from experiments.support.flagfiles import Given
from ulda_jax import UldaError
from ulda_jax.files import as_path

# Each with its usual number of seeds.
STUDIES = {
    "augmentation": (training.augmentation, 3),
    "composite": (training.composite, 3),
    "alpha": (training.alpha, 3),
    "backbones": (training.backbones, 1),
    "baselines": (training.baselines, 1),
    "ingredients": (training.ingredients, 3),
    "methods": (later.methods, 1),
    "heads": (frozen.heads, 1),
    "pretext": (pretext.pretext, 1),
    "labelling": (choosing.labelling, 5),
    "early": (choosing.early, 20),
    "search": (finding.search, 10),
    "duplicates": (finding.duplicates, 1),
    "predict": (frozen.predict, 10),
    "fields": (fields.fields, 5),
    "tuning": (tuning.tuning, 8),
    "scale": (scale.scale, 3),
    "trust": (trust.trust, 200),
    "mistakes": (labels.mistakes, 10),
    "unknown": (finding.unknown, 10),
    "tags": (labels.tags, 5),
    "bounds": (bounds.bounds, 50),
}


def define_flags(values: flags.FlagValues) -> None:
    described = " ".join(f"{name}: {study.__doc__}" for name, (study, _) in STUDIES.items())
    options.define(values, "study", None, described)
    options.define(values, "seeds", 0, "How many, counting from --seed. Default: the study's own.")
    options.define(values, "only", (), "The variants to run, by name. Default: all.")
    options.define(values, "model", "", "The trained model, for studies that work on features.")
    options.define(values, "workdir", "", "Where results go, local or gs://…. Default: runs/STUDY.")
    options.define_config(values)


def run(values: flags.FlagValues, given: Given) -> None:
    if values.study not in STUDIES:
        raise UldaError(f"There is no study '{values.study}'. Choose from {', '.join(STUDIES)}.")
    if values.seeds < 0:
        raise UldaError(f"--seeds must be 1 or more, not {values.seeds}.")
    conduct, usual_seeds = STUDIES[values.study]
    seeds = range(values.seed, values.seed + (values.seeds or usual_seeds))
    workdir = as_path(values.workdir or f"runs/{values.study}")
    typed = options.typed_settings(values, given)
    conduct(Study(given.files, typed, seeds, values.only, values.model, workdir))
    print(f"Wrote table.md, plot.png and results.json in {workdir}.")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
