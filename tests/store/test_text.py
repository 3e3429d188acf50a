"""SigLIP's text tower. The oracle is the transformers library."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sentencepiece import SentencePieceTrainer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

from tests.helpers import SAMPLE_RUN, SAMPLES
from tests.store.published import SIGLIP, TINY_SIGLIP
from ulda_jax import UldaError, embed, load_model
from ulda_jax.store.text import embed_text, reads_text, text_scores

EXPECTED = SAMPLES / "transformers_more.npz"
TEXTS = ["Red,  cell!", "rust rust rust rust rust"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = shutil.copytree(TINY_SIGLIP, tmp_path_factory.mktemp("text") / "siglip")
    SentencePieceTrainer.train(
        sentence_iterator=iter(["red red red cell cell rust"]),  # which become tokens 3, 4 and 5
        model_prefix=folder / "spiece",
        model_type="word",
        vocab_size=6,
        minloglevel=2,
        **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1},
    )
    return folder


def test_texts_are_scored_against_the_pooled_part_of_joined_features(tiny, photos):
    joined, texts = (
        load_model(SAMPLE_RUN, combine=f"{tiny}:patches"),
        np.load(EXPECTED)["tiny_text"],
    )
    assert reads_text(joined)
    np.testing.assert_allclose(embed_text(joined, TEXTS), normalize(texts), atol=1e-5)
    expected = cosine_similarity(embed(load_model(tiny), photos).features, texts)
    scores = text_scores(joined, embed(joined, photos).features, TEXTS)
    np.testing.assert_allclose(scores, expected, atol=0.02)


def test_what_cannot_be_searched_is_refused(model, tiny):
    assert not reads_text(model)
    for source, text, message in (
        (SAMPLE_RUN, "rust", "cannot read text. Use --model=best"),
        (TINY_SIGLIP, "rust", "needs .*spiece.model"),
        (tiny, " ", "cannot be empty"),
    ):
        with pytest.raises(UldaError, match=message):
            embed_text(load_model(source), text)


@pytest.mark.slow
def test_the_published_tower_finds_what_is_described():
    model = load_model(f"{SIGLIP}:patches")
    found = embed_text(model, ["A cracked, grey cell!", "scratch " * 90])
    np.testing.assert_allclose(found, normalize(np.load(EXPECTED)["siglip_text"]), atol=1e-5)
    images = [Image.new("RGB", (224, 224), "white") for _ in range(3)]
    ImageDraw.Draw(images[0]).ellipse((50, 50, 170, 170), "red")
    ImageDraw.Draw(images[1]).rectangle((50, 50, 170, 170), "red")
    ImageDraw.Draw(images[2]).ellipse((50, 50, 170, 170), "blue")
    texts = ["a red circle", "a red square", "a blue circle"]
    scores = text_scores(model, model.embed(np.stack(images)), texts)
    assert scores.argmax(axis=0).tolist() == [0, 1, 2]
