"""Studies that train a network for each variant."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax

from experiments.studies.study import Row, Study, load_split, report, result_row
from experiments.support import options
from experiments.support.training import run_training
from ulda_jax import Config, UldaError
from ulda_jax.analysis import measure_shift
from ulda_jax.recipes import parts
from ulda_jax.store import load_network

SHIFT_TITLES = ("KL", "Fréchet", "MMD")


class Variant(NamedTuple):
    settings: dict[str, Any]
    recipes: tuple[str, ...] = ()
    embedding: tuple[str, str] | None = None  # the setting that names it, and its method


def _pairs(*pairs: tuple[str, str]) -> dict[str, Variant]:
    return {
        f"{support}/{query}": Variant(
            {"support_augment": support.split("+"), "query_augment": query.split("+")}
        )
        for support, query in pairs
    }


def augmentation(study: Study) -> None:
    """Table A.1: nine pairs of support and query operators. With --model, also their shift."""
    variants = _pairs(
        ("ta", "ta"),
        ("aa", "aa"),
        ("ta", "aa"),
        ("aa", "ta"),
        ("aa", "r"),
        ("aa", "ta+r"),
        ("aa", "r+tim_add"),
        ("aa+tim_sub", "r+tim_add"),
        ("aa+tim_sub", "ta+r+tim_add"),
    )
    report(study, _train(study, variants, with_shift=bool(study.model)))


def composite(study: Study) -> None:
    """Figure 5: operators split between support and query, against all of them on both."""
    pairs = []
    for support, query in [("aa", "ta"), ("aa", "ta+r"), ("aa+tim_sub", "ta+r+tim_add")]:
        pairs += [(support, query), (f"{support}+{query}",) * 2]
    report(study, _train(study, _pairs(*pairs), with_shift=bool(study.model)))


def alpha(study: Study) -> None:
    """Table C.1: TIM's two values of α. A recipe that has no TIM is given it."""

    def with_operator(names: tuple[str, ...], operator: str) -> tuple[str, ...]:
        return names if any(name.startswith("tim_") for name in names) else (*names, operator)

    base = study.config()
    mixing = {
        "support_augment": with_operator(base.support_augment, "tim_sub"),
        "query_augment": with_operator(base.query_augment, "tim_add"),
    }
    variants = {
        f"sub{sub}/add{add}": Variant(mixing | {"tim_sub_alpha": sub, "tim_add_alpha": add})
        for sub in (0.6, 0.8)
        for add in (0.6, 0.8)
    }
    report(study, _train(study, variants))


def backbones(study: Study) -> None:
    """Table 5: Conv4 and the four ResNets."""
    sgd = {"optimizer": "sgd", "learning_rate": 0.1, "weight_decay": 5e-4}
    sgd = {name: study.typed.get(name, value) for name, value in sgd.items()}
    variants = {"conv4": Variant({"backbone": "conv4"})}
    variants |= {f"resnet{n}": Variant({"backbone": f"resnet{n}"} | sgd) for n in (12, 18, 34, 50)}
    report(study, _train(study, variants))


def ingredients(study: Study) -> None:
    """One of our recipes, and the same with each ingredient in turn left out or replaced."""
    changes: dict[str, dict[str, Any]] = {
        "no_many_way": {"objective": "episodic"},
        "euclidean_head": {"head": "prototypes", "initial_scale": 1.0},
        "cosine_head": {"head": "cosine", "initial_scale": 10.0},
        "no_new_operators": {"support_augment": ("aa",), "query_augment": ("ta",)},
        "no_neighbours": {"neighbours": 0},
        "no_clean_statistics": {"clean_statistics": False},
        "no_growing_views": {"final_view_size": 0},
        "no_decay": {"decoupled_decay": 0.0},
        "no_muon": {"optimizer": "adam", "learning_rate": 0.003},
        "no_cosine_decay": {"schedule": "stepped"},
        "no_small_views": {"view_size": 0},
    }
    whole = study.config()
    variants = {"whole": Variant({})}
    variants |= {name: Variant(x) for name, x in changes.items() if study.config(**x) != whole}
    report(study, _train(study, variants))


def baselines(study: Study) -> None:
    """Tables 2 to 4. It trains the embeddings that the paper names, unless given --model."""
    clustered = "acai" if "omniglot" in study.config().data.lower() else "deepcluster"
    untrained = {"epochs": 0, "minutes": 0.0}
    variants = {"scratch": _baseline("scratch", **untrained)}
    for name in ("knn", "linear", "mlp", "cluster_matching"):
        frozen = _baseline(name, **untrained, backbone="")
        variants[name] = frozen._replace(embedding=("init", "deepcluster"))
    for name in ("cactus_protonets", "cactus_maml"):
        variants[name] = _baseline(name)._replace(embedding=("cluster_model", clustered))
    variants |= {name: _baseline(name) for name in ("aal", "aal_maml", "umtra")}
    variants |= {"ulda_protonets": Variant({}), "ulda_metaoptnet": Variant({"head": "svm"})}
    variants |= {name: _baseline(name) for name in ("protonets", "metaoptnet", "maml")}
    if study.model and any(variants[name].embedding for name in study.chosen(variants)):
        study.load_model()  # a wrong name fails now, not hours later
    report(study, _train(study, variants))


def _baseline(name: str, **settings: Any) -> Variant:
    """A method that needs a backbone of its own keeps it, whatever the other rows are given."""
    file = f"baseline_{name}.flags"
    own = options.recipe(file).backbone
    return Variant(({"backbone": own} if own else {}) | settings, (file,))


def trained(study: Study, folder: str, config: Config) -> dict[str, Any]:
    """Train, resume, or read what a finished run gave."""
    run = partial(run_training, config, study.workdir / folder / f"seed{config.seed}")
    return study.remembered(f"{folder}_seed{config.seed}", config, run)


def _on_embedding(study: Study, setting: str, method: str, seed: int) -> tuple[dict[str, str], str]:
    """The setting that names a row's embedding, and an ending for the name of the row's folder."""
    if study.model:
        return {setting: study.model}, ""
    variant = _baseline(method, seed=seed, eval_episodes=0)
    trained(study, method, study.config(*variant.recipes, **variant.settings))
    path = study.workdir / method / f"seed{seed}"
    # The digest keeps a row from outliving an embedding that was trained further.
    return {setting: str(path)}, f"_on_{method}_{load_network(path).digest[:8]}"


def _train(study: Study, variants: Mapping[str, Variant], with_shift: bool = False) -> list[Row]:
    rows = []
    for name in study.chosen(variants):
        settings, recipes, embedding = variants[name]
        folder = name.replace("/", "_vs_")
        shift = _shift(study, folder, study.config(*recipes, **settings)) if with_shift else {}
        for seed in study.seeds:
            print(f"\n{name}, seed {seed}", flush=True)
            source, ending = _on_embedding(study, *embedding, seed) if embedding else ({}, "")
            config = study.config(*recipes, **settings, **source, seed=seed)
            results = trained(study, folder + ending, config)["results"]
            if not results:
                raise UldaError(
                    f"A study needs labelled classes to score, and {config.data} gave none."
                )
            rows.append(result_row(name, seed, results) | {"notes": shift})
        jax.clear_caches()
    return rows


def _shift(study: Study, folder: str, config: Config) -> dict[str, float]:
    model = study.load_model()

    def measure() -> dict[str, float]:
        sets = config.support_augment, config.query_augment
        support, query = (parts.pipeline(names, config) for names in sets)
        shift = measure_shift(model, support, query, load_split(config, "train").images)
        return dict(zip(SHIFT_TITLES, shift, strict=True))

    return study.remembered(f"{folder}_shift", (config, model.digest), measure)
