"""The trained networks that come with the package. Each is a run folder, cut to its model."""

from pathlib import Path

from ulda_jax._base.files import as_path
from ulda_jax.store.folder import RECORD

FOLDER = Path(__file__).with_name("networks")


def names() -> list[str]:
    return sorted(record.parent.name for record in FOLDER.glob(f"*/{RECORD}"))


def located(name: str) -> str:
    """The folder of the network so called, or else `name`. A user's own folder comes first."""
    return str(FOLDER / name) if name in names() and not as_path(name).exists() else name
