"""Measure a model's few-shot accuracy on classes that it never trained on.

ulda evaluate --model=runs/mini --ways=5 --shots=1,5
ulda evaluate --model=runs/mini --head=opta --dirichlet=2
ulda evaluate --model=runs/mini --protocol=bscd --data=EuroSAT
"""

from absl import flags

from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import Bars, results_table
from experiments.support.flagfiles import Given
from ulda_jax.analysis import Evaluator
from ulda_jax.evaluation import linear_probe
from ulda_jax.files import write_json

_IMAGES = ("model", "data", "split", "protocol", "data_dir", "backbone", "image_size")
_EPISODES = ("head", "ways", "shots", "queries", "dirichlet", "seed")


def define_flags(values: flags.FlagValues) -> None:
    options.define_model(values, required=True)
    options.define(values, "data", "", "A name, a path or tfds:NAME. Default: the run's own.")
    options.define(values, "data_dir", "", "Where names are looked up. Default: $ULDA_DATA_DIR.")
    options.define(values, "split", "", "train, val or test. Default: test, or a whole folder.")
    options.define(values, "ways", (), "Classes an episode. Default: the run's own, or 5.", int)
    options.define(values, "shots", (), "Examples a class. Default: the run's own, or 1,5.", int)
    options.define(values, "queries", 0, "Queries a class. Default: the run's own, or 15.")
    options.define(values, "episodes", 5000, "Episodes for each pairing of ways and shots.")
    text = (
        "A head, finetune or cluster_matching. opta, pt_map, tim and soft_kmeans are transductive. "
        "Default: the run's."
    )
    options.define(values, "head", "", text)
    text = "Draw unbalanced queries, with this concentration. 2 is usual, and 0 is balanced."
    options.define(values, "dirichlet", 0.0, text)
    text = "bscd, the cross-domain benchmark: 600 episodes of 5 ways, with 5, 20 and 50 shots."
    options.define(values, "protocol", "", text)
    text = "Also fit a linear classifier to 3/4 of every class, and score the rest."
    options.define(values, "linear_probe", False, text)
    options.define(values, "seed", 0, "Decides the episodes.")
    options.define(values, "output", "", "A .json file to write, in the form of results.json.")


def run(values: flags.FlagValues, _: Given) -> None:
    settings = values.flag_values_dict()
    output = settings.pop("output") and options.output_path(values.output, ".json")
    evaluator = Evaluator(**{name: settings[name] for name in _IMAGES}, progress=Bars())
    episodes = values.episodes if values["episodes"].present else None
    scored = evaluator.few_shot(**{name: settings[name] for name in _EPISODES}, episodes=episodes)
    results = [result._asdict() for result in scored]
    settings |= {"episodes": scored[0].episodes, "split": evaluator.split}
    summary = {"results": results, **evaluator.caveats, "settings": settings}
    print(results_table(results))
    if values.linear_probe:
        probe = linear_probe(evaluator.features, evaluator.labels, seed=values.seed)
        summary["linear_probe"] = probe._asdict()
        print(f"\nLinear probe, {probe.classes} classes: {probe.accuracy:.2f} ± {probe.ci95:.2f}%")
    if output:
        write_json(output, summary)


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
