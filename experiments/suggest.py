"""Choose the images most worth labelling, and write a page on which to label them.

python -m experiments.suggest --images=photos --budget=30 --output=labels.csv
python -m experiments.suggest --images=photos --labels=labels.csv --audit=50 --output=audit.csv
"""

from absl import flags

from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import Bars
from experiments.support.flagfiles import Given
from ulda_jax import selection, suggest
from ulda_jax.images import counted


def define_flags(values: flags.FlagValues) -> None:
    options.define_model(values)
    options.define(values, "images", None, "A folder, or a zip or tar archive.")
    options.define(
        values, "budget", 50, "How many images to suggest. With --audit, none unless given."
    )
    text = "How many images to draw at random, from which predict then measures its accuracy."
    options.define(values, "audit", 0, text)
    options.define(values, "tags", (), "Ask yes or no for each of these, in place of one class.")
    options.define_labels(values)
    text = "Look for more of this: an image's path, a class's name or, with SigLIP, a text."
    options.define_repeated(values, "like", text)
    options.define(values, "method", "auto", f"One of {', '.join(selection.METHODS)}.")
    text = "Multiplies IWAL's bound: below 1, it prunes sooner. Default: the last round's, or 1."
    options.define(values, "iwal_scale", 0.0, text)
    options.define(values, "seed", 0, "Decides the tuning, the clustering and any draws.")
    options.define(values, "output", "labels.csv", "The table to fill in. The page goes beside it.")


def run(values: flags.FlagValues, _: Given) -> None:
    output = options.output_path(values.output, ".csv")
    budget = 0 if values.audit and not values["budget"].present else values.budget
    paths = suggest(
        options.model_from(values),
        values.images,
        budget,
        labels=values.labels,
        method=values.method,
        seed=values.seed,
        output=output,
        progress=Bars(),
        audit=values.audit,
        tags=values.tags,
        iwal_scale=values.iwal_scale or None,
        like=values.like or None,
        **options.project_options(values),
    )
    images = counted(len(paths), "image")
    print(f"Suggested {images}. Fill in {output} with a spreadsheet, or open")
    print(
        f"{output.with_suffix('.html')} in a browser, label them, and save the table over {output}."
    )
    if values.audit:
        print("Give that table to predict too, with its history beside it, which holds the draw.")
    if budget and values.method in selection.WITH_STATE:
        print(f"Keep {output.with_suffix('.iwal.json')} beside the table for the next round.")
    if values.labels:
        print("From here on, give --labels once for each table.")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
