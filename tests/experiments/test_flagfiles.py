import dataclasses
from pathlib import Path

import pytest

from experiments import train
from experiments.support.flagfiles import RECIPES, format_flags
from experiments.support.options import recipe
from ulda_jax import Config, UldaError
from ulda_jax.recipes import parts
from ulda_jax.training.assembly import OwnParts, build_stepper, choose_network


def read(tmp_path, text):
    (tmp_path / "my.flags").write_bytes(text.encode())
    return recipe(tmp_path / "my.flags")


@pytest.mark.parametrize(
    "text",
    [
        "--epochs=5\n--data=my photos#2\n--invert",
        "\ufeff--epochs=5\r\n--data=my photos#2\r\n--invert\r\n",
        "  # why\n\t--epochs=5   # five\n--data=my photos#2 # mine\n\n--invert # dark ink",
        "--epochs='5'\n--data=\"my photos#2\"  # it's mine\n--invert=true",
        "--epochs 5\n--data my photos#2\n--noinvert\n--invert",
        "--epochs=9\n--epochs = 5\n-data='my photos#2'\n--invert=True",
    ],
)
def test_a_flag_file_as_people_write_it(tmp_path, text):
    assert read(tmp_path, text) == Config(epochs=5, data="my photos#2", invert=True)


def test_home_and_lists(tmp_path):
    config = read(tmp_path, "--data=~/x\n--eval_shots=1, 5 ,20\n--support_augment=")
    assert (config.data, config.eval_shots, config.support_augment) == (
        str(Path.home() / "x"),
        (1, 5, 20),
        (),
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--epoch=5", "Did you mean --epochs"),
        ("epochs=5", "expected one --name=value"),
        ("--epochs=5 --seed=1", "expected one --name=value"),
        ("--invert --seed=1", "expected one --name=value"),
        ('--data="a', "expected one --name=value"),
        ("--data=“a”", "straight quotes"),
        ("--epochs=five", "five"),
        ("--data", "needs a value"),
        ("--flagfile=my.flags", "includes itself"),
        ("--flagfile=mnii.flags", "Did you mean mini.flags"),
    ],
)
def test_a_bad_line_is_quoted(tmp_path, line, message):
    with pytest.raises(UldaError, match=f"my.flags, line 2, '{line}': .*{message}"):
        read(tmp_path, f"--seed=1\n{line}\n")


def test_a_local_file_comes_before_the_recipe_and_may_include_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mini.flags").write_text("--flagfile=mini.flags\n--epochs=3")
    assert recipe("mini.flags") == dataclasses.replace(recipe(RECIPES / "mini.flags"), epochs=3)
    assert recipe("tiered.flags").epochs == 60


@pytest.mark.parametrize(
    "data",
    [
        "a b #c",
        "it's",
        'say "a"',
        "C:\\photos\\new",
        "",
        """it's "a" # b""",
        "'",
        '""',
        "a “b”",
        "--x",
        " ",
    ],
)
def test_written_flags_read_back(tmp_path, data):
    config = Config(data=data, invert=True, query_augment=(), learning_rate=1e-7)
    assert read(tmp_path, format_flags(dataclasses.asdict(config))) == config


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.flags")), ids=lambda path: path.name)
def test_every_recipe_names_real_parts(path):
    config = recipe(
        *{"baseline": ["omniglot.flags"], "method": ["mini_fast.flags"]}.get(
            path.name.split("_")[0], []
        ),
        path,
    )
    config = dataclasses.replace(config, teacher="")  # that run is not here
    network = choose_network(config)
    assert build_stepper(config, network, OwnParts()).learner_at(0.1).backbone == network.training
    parts.check_scoring_head(config.eval_head or config.head)


def test_a_leftover_argument_is_one_line_and_help_lists_the_flags(capsys):
    assert train.command(["--flagfile", "demo.flags", "--epochs", "1", "extra"]) == 1
    assert (
        capsys.readouterr().err
        == "Error: Unexpected argument 'extra'. Write flags as --name=value.\n"
    )
    assert train.command(["--help"]) == 0
    assert "--support_augment=aa,tim_sub" in capsys.readouterr().out
