"""Published weights by name: from Hugging Face's cache on this machine, or else downloaded."""

import re
from http import HTTPStatus
from pathlib import Path

from ulda_jax._base.errors import UldaError

REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-with-registers-base": "a1d738ccfa7ae170945f210395d99dde8adb1805",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
"""The commit that each name means, so that a change on the hub changes nobody's results."""

_NAME = re.compile(r"(timm|facebook|google)/[\w.-]+")
_SECONDS_TO_ANSWER = 10
_REFUSALS = (401, 403, 404)  # the hub does not say whether a private name exists
_OR_A_FOLDER = "or give a folder that holds its files."


class Unreachable(UldaError):
    """The file may well exist, but there is no connection to get it by."""


def is_name(source: str) -> bool:
    """Other owners are left out, so that a mistyped `runs/folder` is never sent anywhere."""
    return bool(_NAME.fullmatch(source))


def revision_of(fetched: Path) -> str:
    """The commit of a file that `fetch` gave. The cache keeps a folder for each."""
    return fetched.parent.name


def fetch(name: str, file: str, revision: str = "") -> Path:
    """Get one of a model's files. One that is already here costs no request.

    Args:
        name: The model's, on Hugging Face.
        file: The file's name.
        revision: A commit. Default: the pinned one, or else the newest at the first download.

    Returns:
        Its place in Hugging Face's cache.
    """
    from huggingface_hub import try_to_load_from_cache  # slow to import

    revision = revision or REVISIONS.get(name, "main")
    if isinstance(found := try_to_load_from_cache(name, file, revision=revision), str):
        return Path(found)
    try:
        try:
            return _download(name, file, revision, token=None)
        except Exception as error:  # the client passes on its HTTP library's errors
            if _status(error) not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise
            # The hub refuses an expired token even for a public model, which needs none.
            return _download(name, file, revision, token=False)
    except Exception as error:
        raise _explained(error, name, file) from error


def _download(name: str, file: str, revision: str, token: bool | None) -> Path:
    import huggingface_hub as client

    # Asked first, since a download retries for minutes where there is no network.
    address = client.hf_hub_url(name, file, revision=revision)
    client.get_hf_file_metadata(address, token=token, timeout=_SECONDS_TO_ANSWER)
    return Path(client.hf_hub_download(name, file, revision=revision, token=token))


def _status(error: BaseException | None) -> int:
    """Of the answer behind this error, or 0 if there was none."""
    if error is None:
        return 0
    return getattr(getattr(error, "response", None), "status_code", 0) or _status(error.__cause__)


def _explained(error: Exception, name: str, file: str) -> UldaError:
    status = _status(error)
    if status in _REFUSALS:
        return UldaError(
            f"Hugging Face does not serve {file} of {name}. Check the name, {_OR_A_FOLDER}"
        )
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return UldaError(
            f"Hugging Face has had too many requests from this address to serve {name} now. Wait "
            f"five minutes, set HF_TOKEN to a token of your own, {_OR_A_FOLDER}"
        )
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return UldaError(
            f"Hugging Face failed to serve {name} (status {status}). Try later, {_OR_A_FOLDER}"
        )
    if isinstance(error, OSError) and error.strerror and not isinstance(error, ConnectionError):
        return UldaError(f"Cannot keep {name} on this machine: {error.strerror}.")
    return Unreachable(
        f"{name} is not on this machine, and cannot be downloaded from Hugging Face "
        f"({type(error).__name__}). Connect, {_OR_A_FOLDER}"
    )
