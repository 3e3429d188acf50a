"""Which of the files in a folder are images, which are clutter, and which must be accounted for."""

from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reading import opened


def _suffixes(text: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in text.split())


FIRST_SUFFIXES = _suffixes("jpg jpeg jfif png tif tiff bmp webp gif heic heif")
"""All that the first release looked for."""
# These only save opening a file to see. Its content decides how it is read.
IMAGE_SUFFIXES = FIRST_SUFFIXES | _suffixes(
    "jpe avif hif jp2 j2k pbm pgm ppm pnm tga lsm stk btf fits"
)
_NOTES = _suffixes(
    "txt md rst rtf doc docx odt ppt pptx csv tsv xls xlsx ods json jsonl geojson xml yaml yml "
    "toml ini cfg log html htm py ipynb sh r m db lnk url bak tmp lock tfw jgw pgw prj xmp aae "
    "wld ovr msk aux flags ulda npz onnx safetensors"
)
# What systems and file servers keep among a user's files. `recycled` and `trash` may be classes.
_CLUTTER = frozenset(
    {
        *("__MACOSX", "Icon\r", "Network Trash Folder", "Temporary Items", "__pycache__"),
        *("RECYCLED", "System Volume Information", "lost+found", "~snapshot"),
        *("@eaDir", "@tmp", "@sharebin", "#snapshot", "@Recently-Snapshot", "@__thumb"),
    }
)
_RECYCLE_BINS = frozenset(
    {"$recycle.bin", "#recycle", "@recycle", "network recycle bin", "recycler", "trashbox"}
)
# Most of these are TIFF files, in which a reader finds only a preview or a mosaic.
_CAMERA_RAW = _suffixes("arw cr2 cr3 dng nef nrw orf pef raf rw2 srw")
_RECORDINGS = _suffixes("avi m4v mkv mov mp4 mpg mts wmv flac mp3 wav")  # as camera traps leave


def suffix_of(name: str) -> str:
    """Take a file's extension, faster than `Path` does.

    Args:
        name: Its name or path.

    Returns:
        The extension in lower case, with its dot, or nothing.
    """
    _, dot, suffix = name.rpartition(".")
    return "" if not dot or "/" in suffix else f".{suffix.lower()}"


def is_clutter(name: str) -> bool:
    """Recognise hidden files, recycle bins and what else systems leave in folders.

    Args:
        name: A file's or folder's own name.

    Returns:
        True if it is to be passed over in silence.
    """
    return name.startswith(".") or name in _CLUTTER or name.casefold() in _RECYCLE_BINS


def is_note(name: str) -> bool:
    """Recognise the texts, tables and scripts that lie beside images.

    Args:
        name: A file's name.

    Returns:
        True if its extension is one of those.
    """
    return suffix_of(name) in _NOTES


def why_not_an_image(path: Path) -> str | None:
    """Look into a file whose name does not tell what it is.

    Args:
        path: The file.

    Returns:
        None if it is an image, nothing if it is a note, and otherwise why it is skipped.
    """
    if (suffix := suffix_of(path.name)) in _CAMERA_RAW:
        return "a camera's raw file; export it as TIFF or JPEG"
    if suffix in _RECORDINGS:  # there may be many, and trying every format on each takes long
        return "a video or sound recording"
    try:
        with opened(path, Preprocessing(1)):
            return None
    except UldaError as error:
        if str(error) not in ("not a readable image", "empty file"):
            return str(error)
    with path.open("rb") as file:
        head = file.read(1024)
    is_text = all(byte >= 32 or byte in b"\t\n\r" for byte in head)
    if is_text and not suffix:  # README, LICENSE
        return ""
    return "not in an image format that can be read"
