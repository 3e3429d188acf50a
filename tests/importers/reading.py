"""Reading labels as a project does, with no model."""

from pathlib import Path

from PIL import Image

from ulda_jax.images.folders import scan
from ulda_jax.record.record import Record


def put(root, names, size=(4, 4)):
    """A picture of its own under each name."""
    for number, name in enumerate(names):
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (number % 256, number // 256, 9)).save(Path(root, name), "PNG")
    return scan(root)


def table(text, name="t.csv"):
    Path(name).write_text(text.replace(" / ", "\n") + "\n")
    return name


def read_answers(labels, images, **options):
    return Record(scan(images), labels, **options).answers()


def read_labels(labels, images, **options):
    answers = read_answers(labels, images, **options)
    return {x.name: x.label or answers.marks(x.name) for x in answers.entries}
