"""`progress.json`: how far each part has come, so that the same command resumes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from experiments.reproduction.parts import Settings, as_flags
from ulda_jax import UldaError
from ulda_jax.files import write_json

FORMAT_VERSION = 1
_FILE = "progress.json"
_MAY_CHANGE = ("data_dir", "conv4_variant", "steps_per_dispatch", "stream_above_gb")


@dataclass
class Outcome:
    state: str = "not run"  # or running, stopped, failed, done
    note: str = ""
    device: str = ""
    seconds: float = 0.0  # over all calls
    epochs: int = 0  # if it was shortened to fit the time
    report: str = ""  # what a benchmark printed


@dataclass
class Progress:
    platform: str
    flags: list[str]  # the user's changes to every recipe
    parts: dict[str, Outcome] = field(default_factory=dict)

    def of(self, name: str) -> Outcome:
        return self.parts.setdefault(name, Outcome())

    def save(self, workdir: Path) -> None:
        write_json(workdir / _FILE, {"format_version": FORMAT_VERSION, **asdict(self)})


def _outcome(compiled: bool = False, **fields: Any) -> Outcome:
    """Older files also say whether a part was compiled ahead."""
    return Outcome(**fields)


def open_progress(workdir: Path, platform: str, typed: Settings) -> Progress:
    """The folder's, or a new one. Figures from other settings are never mixed into one table."""
    now = Progress(platform, as_flags({k: x for k, x in typed.items() if k not in _MAY_CHANGE}))
    if not (path := workdir / _FILE).exists():
        return now
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise UldaError(f"{path} is from a later ulda_jax. Upgrade it.")
        parts = {name: _outcome(**x) for name, x in stored["parts"].items()}
        old = Progress(stored["platform"], stored["flags"], parts)
    except (ValueError, KeyError, TypeError) as error:
        raise UldaError(f"{path} is damaged or was not written by ulda_jax.") from error
    if (old.platform, sorted(old.flags)) != (now.platform, sorted(now.flags)):
        was, is_now = (f"a {x.platform} with {' '.join(x.flags) or 'no flags'}" for x in (old, now))
        raise UldaError(f"{workdir} was begun on {was}, not {is_now}. Choose another workdir.")
    for outcome in parts.values():
        if outcome.state == "running":  # the command was killed
            outcome.state = "stopped"
    return old


def logged_steps(run: Path) -> list[dict[str, Any]]:
    """The whole lines of a run's `metrics.jsonl`, which may be growing."""
    path = run / "metrics.jsonl"
    return [json.loads(x) for x in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []
