"""Outputs that cannot be written, or must not be. Each gets one true line, and nothing is lost."""

import errno
import io
import os
import resource
import shutil

import numpy as np
import pytest

from experiments.embed import command as embed_command
from experiments.predict import command as predict_command
from experiments.suggest import command as suggest_command
from tests.helpers import OPTIMISED, SAMPLE_RUN, as_flags, finish, start, true_labels
from ulda_jax import UldaError
from ulda_jax._base.files import as_path, write_text


def embed_to(output, photos):
    return embed_command(as_flags(model=SAMPLE_RUN, images=photos, output=output))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="the limit is Linux's")
@pytest.mark.slow
def test_a_disk_that_fills_gets_one_line_and_the_old_output_stays(photos, tmp_path):
    def with_room_for(size):
        """No file may grow past it."""
        flags = as_flags(model=SAMPLE_RUN, images=photos, output=output)
        process = start("embed", flags, {"PYTHONDONTWRITEBYTECODE": "1"})
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, size))
        (line,) = finish(process, 1).splitlines()
        return line

    output = tmp_path / "out/features.npz"
    assert not embed_to(output, photos)
    before = output.read_bytes()
    assert with_room_for(len(before) - 1) == f"Error: Cannot write {output}: File too large."
    assert with_room_for(999).startswith("Error: Cannot write to the cache in ")
    assert [file.read_bytes() for file in output.parent.iterdir()] == [before]


@pytest.mark.slow
def test_a_compiled_program_that_was_cut_short_is_made_again(photos, tmp_path):
    def run():
        shutil.rmtree(tmp_path / "ulda_jax/features", ignore_errors=True)
        flags = as_flags(model=SAMPLE_RUN, images=photos, output=tmp_path / "f.npz")
        return finish(start("embed", flags, OPTIMISED | {"XDG_CACHE_HOME": str(tmp_path)}))

    run()
    program = max((tmp_path / "ulda_jax/compiled").iterdir(), key=os.path.getsize)
    os.truncate(program, 99)
    assert "Warning" not in run()
    assert program.stat().st_size > 99


def test_a_read_only_disk_is_blamed_on_the_output_and_not_its_draft(tmp_path, monkeypatch):
    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    for method in ("open", "unlink"):
        monkeypatch.setattr(type(tmp_path), method, refuse)
    with pytest.raises(UldaError) as caught:
        write_text(tmp_path / "a.csv", "text")
    assert str(caught.value) == f"Cannot write {tmp_path}/a.csv: Read-only file system."


def test_an_output_that_cannot_be_made_is_refused_before_the_work(photos, capsys):
    output = photos / "kind00/0.png/below/f.npz"
    assert embed_to(output, "absent") == 1
    assert capsys.readouterr().err == f"Error: Cannot write {output}: Not a directory.\n"


def test_embed_writes_over_features_and_nothing_else(photos, tmp_path, capsys):
    np.savez(mine := tmp_path / "mine.npz", measurements=[1, 2])
    assert embed_to(mine, photos) == 1
    assert "left alone" in capsys.readouterr().err
    assert np.load(mine)["measurements"].tolist() == [1, 2]
    ours = tmp_path / "ours.npz"
    assert [embed_to(ours, photos) for _ in range(2)] == [0, 0]
    assert embed_command(as_flags(model=ours, images=photos / "kind00", output=ours)) == 1


@pytest.mark.usefixtures("bucket")
def test_images_labels_and_outputs_in_a_bucket(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    true_labels(tmp_path / "labels.csv", photos, 2)
    for file in tmp_path.rglob("*.*"):
        as_path(f"gs://bucket/{file.relative_to(tmp_path)}").write_bytes(file.read_bytes())
    for at in ("", "gs://bucket/", "gs://bucket/"):
        flags = as_flags(model=SAMPLE_RUN, images=f"{at}photos")
        assert not embed_command([*flags, f"--output={at}f.npz"])
        assert not predict_command([*flags, f"--labels={at}labels.csv", f"--output={at}p.csv"])
    assert as_path("gs://bucket/p.csv").read_bytes() == (tmp_path / "p.csv").read_bytes()
    remote = np.load(io.BytesIO(as_path("gs://bucket/f.npz").read_bytes()))
    np.testing.assert_equal(dict(remote), dict(np.load("f.npz")))
    assert not (tmp_path / "gs:").exists()


@pytest.mark.slow
def test_suggestions_are_written_to_a_bucket(bucket, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for at in ("", "gs://bucket/"):
        flags = as_flags(model=SAMPLE_RUN, images=photos, budget=4, output=f"{at}ask.csv")
        assert not suggest_command(flags)
    assert bucket.objects["ask.csv"].content == (tmp_path / "ask.csv").read_bytes()
    assert "ask.html" in bucket.objects
    assert not (tmp_path / "gs:").exists()
