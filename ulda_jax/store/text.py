"""Finding images by a description, with SigLIP's text tower."""

import string
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import jax
import numpy as np

from ulda_jax._base.disk_array import DiskArray
from ulda_jax._base.errors import UldaError
from ulda_jax.backbones import configs, hub, pretrained
from ulda_jax.backbones.transformer import TextTransformer
from ulda_jax.backbones.vit import VisionTransformer
from ulda_jax.geometry.vectors import unit
from ulda_jax.images.buckets import local_copy
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.feature_cache import ROWS_AT_A_TIME
from ulda_jax.store.model import Model

_TOKENIZER = "spiece.model"
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def reads_text(model: AnyModel) -> bool:
    """Ask whether `embed_text` and `text_scores` can serve a model.

    Args:
        model: From `load_model`.

    Returns:
        Whether SigLIP is among its networks.
    """
    return any(map(_has_text_tower, model.parts))


def embed_text(model: AnyModel, texts: str | Sequence[str]) -> np.ndarray:
    """Place descriptions beside the images that they describe. The first call loads the tower.

    Args:
        model: SigLIP, or joined models that include it, such as `best`.
        texts: In English. Only the first 63 tokens of each are read.

    Returns:
        `[texts, width]`, of unit length, in the space of SigLIP's pooled output.
    """
    network, texts = _network(model)[0], [texts] if isinstance(texts, str) else texts
    if not texts or not all(text.strip() for text in texts):
        raise UldaError("A text to search by cannot be empty.")
    encode = network.once("text", partial(_text_tower, network))
    return unit(np.concatenate([encode(text) for text in texts]))


def text_scores(
    model: AnyModel, features: np.ndarray | DiskArray, texts: str | Sequence[str]
) -> np.ndarray:
    """Rank images by how well each description fits them.

    Args:
        model: As for `embed_text`.
        features: `[images, features]` from that model. They are read a piece at a time.
        texts: As for `embed_text`.

    Returns:
        Cosines `[images, texts]`. A good match has about 0.1, so use their order only.
    """
    queries, first = embed_text(model, texts), _network(model)[1]
    if features.shape[1] != model.feature_size:
        raise UldaError(f"This model has {model.feature_size} features, not {features.shape[1]}.")
    scores = np.empty((len(features), len(queries)), np.float32)
    for start in range(0, len(features), ROWS_AT_A_TIME):
        rows = slice(start, start + ROWS_AT_A_TIME)
        scores[rows] = unit(features[rows][:, first : first + queries.shape[1]]) @ queries.T
    return scores


def _has_text_tower(part: object) -> bool:
    """A run that began with SigLIP has left the text tower behind."""
    return (
        isinstance(part, Model)
        and isinstance(part.backbone, VisionTransformer)
        and part.backbone.pooled
        and bool(part.source.revision or part.source.weights)
    )


def _network(model: AnyModel) -> tuple[Model, int]:
    """The network that has a text tower, and the column at which its features begin."""
    for number, part in enumerate(model.parts):
        if isinstance(part, Model) and _has_text_tower(part):
            return part, sum(before.feature_size for before in model.parts[:number])
    raise UldaError(
        "This model cannot read text. Use --model=best or --model=google/siglip-base-patch16-224."
    )


def _file(model: Model, name: str) -> Path:
    source = model.source
    if source.weights is None:
        return hub.fetch(source.name, name, source.revision)
    path = source.weights if name == pretrained.WEIGHTS else source.weights.with_name(name)
    if not path.exists():
        raise UldaError(f"Reading text needs {path}, which is published with the weights.")
    return local_copy(path)


def _text_tower(model: Model) -> Callable[[str], np.ndarray]:
    from sentencepiece import SentencePieceProcessor  # few users need it

    config = configs.read_json(_file(model, configs.CONFIG))
    tower = TextTransformer(**configs.text_settings(config, model.source.name))
    path = _file(model, _TOKENIZER)
    try:
        tokenizer = SentencePieceProcessor(model_proto=path.read_bytes())
    except RuntimeError as error:
        raise UldaError(f"{path} is not a tokenizer: {error}.") from error
    variables = jax.device_put(pretrained.read_text_tower(_file(model, pretrained.WEIGHTS)))
    apply = jax.jit(tower.apply)

    def encode(text: str) -> np.ndarray:
        # As in training: lower case, no punctuation, and padded with the token that ends a text.
        pieces = tokenizer.encode(text.lower().translate(_NO_PUNCTUATION))[: tower.length - 1]
        tokens = np.array([pieces + [tokenizer.eos_id()] * (tower.length - len(pieces))])
        with jax.default_matmul_precision("float32"):
            return np.asarray(apply(variables, tokens))

    return encode
