"""Why an image is predicted as it is: its nearest labelled images, and a heat map."""

from ulda_jax.labelling.folder_map import nearest_images
from ulda_jax.labelling.project import Project

_NEAREST = 3


def abilities(project: Project) -> dict[str, bool]:
    return {"hasHeatMaps": False, "searchesText": False}


def nearest_labelled(project: Project, path: str) -> list[str]:
    images = project.labels.names.entries
    others = [e for e in project.answers().entries if e.name in images and e.name != path]
    others, labelled, _ = project.features.of(others)
    features = project.features.of([images[path]])[1]
    if not others or not len(features):
        return []
    return [others[row].name for row in nearest_images(features, labelled, _NEAREST)[0][0]]
