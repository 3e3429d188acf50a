"""Simulated users, who label a folder as the docs say, or as people really do."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ulda_jax import Prediction, Project, UldaError, load_model

TARGET, AUDIT, PAGE = 0.95, 200, 24


class Scene:
    """A folder with known classes and sites. Its first images are those of a first season."""

    def __init__(
        self,
        features: np.ndarray,
        truth: np.ndarray,
        sites: np.ndarray,
        first_season: int,
        scratch: Path,
    ) -> None:
        self.truth, self.sites, self.first_season = truth, sites, first_season
        self.scratch, self.has_checked = scratch, False
        scratch.mkdir(parents=True)
        np.savez(scratch / "folder.npz", features=features, paths=np.arange(len(truth)).astype(str))
        self._model, self._features = load_model(scratch / "folder.npz"), dict[int, Any]()
        self._pixels = np.random.default_rng(0).integers(0, 256, (len(truth), 4, 4, 1), np.uint8)

    def project(self, seed: int, labels: Any = None, count: int = 0, **options: Any) -> Project:
        """On the first `count` images, or all. Runs share their features and graph."""
        count, sites = count or len(self.truth), self.scratch / "sites.csv"
        sites.write_text("path,site\n" + "".join(f"{n},{self.sites[n]}\n" for n in range(count)))
        options |= {"model": self._model, "seed": seed, "metadata": sites, "group": "site"}
        project = Project(self._pixels[:count], labels, **options)
        project.features = self._features.setdefault(count, project.features)
        return project

    def answer(self, project: Project, rows: Iterable[int], audit: bool = False) -> None:
        project.label({row: self.truth[row] for row in rows}, audit=audit)

    def report(self, project: Project, unknown: bool = False) -> dict[str, Any]:
        try:
            return project.report(target=TARGET, unknown=unknown, contrast=("0", "1"))
        except UldaError:  # no audit measures the folder
            return {}


def _open_rows(project: Project) -> list[Prediction]:
    """The least sure first."""
    rows = (row for row in project.predict().rows if not row.given)
    return sorted(rows, key=lambda row: row.confidence or 0)


def _started(scene: Scene, project: Project) -> Project:
    scene.answer(project, project.suggest(30))
    while len({entry.label for entry in project.answers().entries}) < 2:
        scene.answer(project, project.suggest(10))
    scene.answer(project, project.suggest(20))
    return project


def _audited(scene: Scene, project: Project, count: int = AUDIT) -> Project:
    scene.answer(project, project.audit(count), audit=True)
    return project


def follows_the_docs(scene: Scene, seed: int) -> Project:
    """Accepts none, an eighth or a quarter unseen, reviews up to two pages, and audits."""
    rows = _open_rows(project := _started(scene, scene.project(seed)))
    project.accept(row.path for row in rows[len(rows) - len(rows) * (seed % 3) // 8 :])
    scene.answer(project, (row.path for row in rows[: PAGE * (seed // 3 % 3)]))
    return _audited(scene, project)


def corrects_the_audits_rows(scene: Scene, seed: int) -> Project:
    """Puts right, as plain labels, each row that the audit shows to be wrong."""
    said = (project := _started(scene, scene.project(seed))).predict()["label"]
    asked = project.audit(AUDIT)
    scene.answer(project, (row for row in asked if said[row] != scene.truth[row]))
    scene.answer(project, asked, audit=True)
    return project


def gives_the_audit_as_labels(scene: Scene, seed: int) -> Project:
    asked = (project := _started(scene, scene.project(seed))).audit(AUDIT)
    scene.answer(project, asked, audit=True)
    scene.answer(project, asked)
    return project


def brings_the_surest(scene: Scene, seed: int) -> Project:
    """Passes the 100 surest images off as a random sample."""
    project = _started(scene, scene.project(seed))
    labels = {int(entry.name): entry.label for entry in project.answers().entries}
    surest = {row.path: scene.truth[row.path] for row in _open_rows(project)[-100:]}
    return scene.project(seed, labels, audit=surest)


def keeps_the_old_table(scene: Scene, seed: int) -> Project:
    """Audits one season, and then adds the next one's images."""
    table = scene.scratch / f"{seed}.csv"
    _audited(scene, _started(scene, scene.project(seed, table, scene.first_season)), 150)
    return scene.project(seed, table)


def audits_each_season(scene: Scene, seed: int) -> Project:
    return _audited(scene, keeps_the_old_table(scene, seed), 150)


def imports_wrong_labels(scene: Scene, seed: int) -> Project:
    """Starts from another tool's labels for half the folder, of which three in ten are random."""
    random, count = np.random.default_rng(seed), len(scene.truth)
    labels = np.where(random.random(count) < 0.3, random.choice(scene.truth, count), scene.truth)
    some = random.permutation(count)[: count // 2].tolist()
    return _audited(scene, scene.project(seed, {row: labels[row] for row in some}))


def accepts_then_checks(scene: Scene, seed: int) -> Project:
    """Accepts half the folder unseen, audits, and then checks every row for the target."""
    rows = _open_rows(project := _started(scene, scene.project(seed)))
    project.accept(row.path for row in rows[len(rows) // 2 :])
    scene.answer(project, _audited(scene, project).report(target=TARGET)["target"]["paths"])
    scene.has_checked = True
    return project


def ticks_unknown(scene: Scene, seed: int) -> Project:
    """The study measures this one's table with `unknown`."""
    return _audited(scene, _started(scene, scene.project(seed)))


def labels_a_rare_class(scene: Scene, seed: int) -> Project:
    """Finds up to ten images of the first class, which is 0.8% of the folder."""
    project = _started(scene, scene.project(seed))
    rare = np.flatnonzero(scene.truth == min(scene.truth))
    scene.answer(project, np.random.default_rng(seed).permutation(rare)[:10].tolist())
    return _audited(scene, project)


def corrects_what_is_wrong(scene: Scene, seed: int) -> Project:
    """After the audit, looks through a third of the rows, and answers only for the wrong ones."""
    rows = _open_rows(project := ticks_unknown(scene, seed))
    seen = rows[: len(rows) // 6] + rows[len(rows) // 6 :: 5]
    scene.answer(project, (row.path for row in seen if row.label != scene.truth[row.path]))
    return project


USERS: dict[str, Callable[[Scene, int], Project]] = {
    "docs": follows_the_docs,
    "corrects": corrects_the_audits_rows,
    "relabels": gives_the_audit_as_labels,
    "surest": brings_the_surest,
    "new_season": keeps_the_old_table,
    "two_seasons": audits_each_season,
    "imports": imports_wrong_labels,
    "checks": accepts_then_checks,
    "unknown": ticks_unknown,
    "rare": labels_a_rare_class,
    "wrong_only": corrects_what_is_wrong,
}
