"""`embed` and `predict` on several hosts over loopback, each with a cache of its own."""

import shutil
import signal
import socket

import numpy as np
import pytest
import tifffile
from PIL import Image

from experiments.embed import command as embed_command
from experiments.predict import command as predict_command
from tests.helpers import SAMPLE_RUN, as_flags, finish, start, stripes, true_labels
from ulda_jax import UldaWarning, embed, load_model


@pytest.fixture
def on_hosts(tmp_path):
    """Runs a command with each host's own flags, and gives what each printed."""

    def run(command, flags_of_each, status=0, meanwhile=lambda processes: None):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        common = {"model": SAMPLE_RUN, "coordinator": address, "hosts": len(flags_of_each)}
        processes = []
        try:
            for host, own in enumerate(flags_of_each):
                (home := tmp_path / f"host{host}").mkdir(exist_ok=True)
                flags, env = as_flags(**common | own, host_id=host), {"XDG_CACHE_HOME": str(home)}
                processes.append(start(command, flags, env, cwd=home))
            meanwhile(processes)
            return [finish(process, status) for process in processes]
        finally:
            for process in processes:
                process.kill()

    return run


@pytest.mark.slow
def test_three_hosts_share_a_folder_and_give_the_features_of_one(on_hosts, photos, tmp_path):
    for number in range(5):  # the bright one alone would have another range
        deep = stripes(1, number).astype("u2") * (16 if number > 2 else 2)
        tifffile.imwrite(photos / f"kind14/deep{number}.tif", deep)
    (photos / "z.png").touch()
    stale = shutil.copytree(photos, tmp_path / "stale")
    (stale / "kind00/2.png").unlink()
    Image.new("L", (16, 16)).save(stale / "kind00/5.png")
    each = [{"images": folder, "pixel_range": "auto"} for folder in (photos, photos, stale)]
    first, second, third = on_hosts("embed", each)
    with pytest.warns(UldaWarning):
        expected = embed(load_model(SAMPLE_RUN, pixel_range="auto"), photos)
    with np.load(tmp_path / "host0/features.npz") as found:
        assert found["paths"].tolist() == expected.paths
        np.testing.assert_array_equal(found["features"], expected.features)
    assert "Host 1 embedded 15 images" in second
    assert "Host 2 embedded 13 images" in third
    assert "Other hosts lack 2 images" in first
    assert "z.png (empty file)" in first
    assert len(list(tmp_path.rglob("*.npz"))) == 1


@pytest.mark.slow
def test_two_hosts_predict_as_one(on_hosts, photos, tmp_path):
    flags = {"images": photos, "labels": true_labels(tmp_path / "labels.csv", photos, 2)}
    _, second = on_hosts("predict", [flags, flags])
    assert "Host 1 embedded 20 images" in second
    assert not predict_command(as_flags(model=SAMPLE_RUN, output=tmp_path / "one.csv", **flags))
    assert (tmp_path / "host0/predictions.csv").read_text() == (tmp_path / "one.csv").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_on_one_host_ends_all_with_its_cause(on_hosts, photos, failing):
    each = [{"images": "absent" if host == failing else photos} for host in range(2)]
    said = on_hosts("embed", each, status=1)
    assert "Error: absent does not exist." in said[failing]
    assert f"Error: Host {failing} failed: absent does not exist." in said[1 - failing]
    assert "Traceback" not in "".join(said)


@pytest.mark.slow
def test_sigterm_ends_every_host(on_hosts, photos, tmp_path):
    def terminate(processes):
        while "Embedding" not in processes[0].stdout.readline():
            assert processes[0].poll() is None
        for process in reversed(processes):
            process.send_signal(signal.SIGTERM)

    on_hosts("embed", [{"images": photos}] * 2, -signal.SIGTERM, terminate)


def test_hosts_need_a_coordinator(photos, capsys):
    assert embed_command(as_flags(images=photos, hosts=2)) == 1
    assert "need --coordinator" in capsys.readouterr().err


@pytest.mark.slow
def test_two_hosts_share_the_regions_of_a_folder(on_hosts, photos, tmp_path):
    _, second = on_hosts("embed", [{"images": photos, "tile": 12}] * 2)
    expected = embed(load_model(SAMPLE_RUN), photos, tile=12)
    with np.load(tmp_path / "host0/features.npz") as found:
        assert found["paths"].tolist() == expected.paths
        np.testing.assert_array_equal(found["features"], expected.features)
    assert f"Host 1 embedded {len(expected.paths) // 2} images" in second
