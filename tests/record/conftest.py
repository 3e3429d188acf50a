import pytest

from ulda_jax import Project
from ulda_jax.record import files


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SETTLING_SECONDS", 0)
    return tmp_path / "labels.csv"


@pytest.fixture
def start(photos, table, model):
    """Opens a project as starting the app does. It embeds nothing."""

    def opened(*others, kept=table, labeller="ana", **options):
        project = Project(photos, [kept, *others], model=model, labeller=labeller, **options)
        project.record.save()
        return project

    return opened
