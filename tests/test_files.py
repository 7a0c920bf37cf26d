"""Every write is whole or not at all, and erases only what it wrote."""

import itertools
from pathlib import Path
from unittest import mock

import keras
import pytest

import keras_numembed as kne
from keras_numembed.files import replacing, write_atomically


def content(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def write_folder(path, text):
    with replacing(path) as written:
        (written / "variables").mkdir(parents=True)
        for name in ("graph", "variables/data", "variables/index"):
            (written / name).write_text(text)


def test_a_folder_keeps_the_users_own_files(tmp_path):
    write_folder(tmp_path / "model", "old")
    (tmp_path / "model/variables/notes").write_text("mine")
    write_folder(tmp_path / "model", "new")
    assert sorted(content(tmp_path).values()) == ["mine", "new", "new", "new"]


@pytest.mark.parametrize("failing_move", range(6))
def test_a_failure_at_any_move_leaves_the_old_folder_whole(failing_move, tmp_path, monkeypatch):
    write_folder(tmp_path / "model", "old")
    before, moves, replace = content(tmp_path), itertools.count(), Path.replace

    def move(source, destination):
        visible = {text for name, text in content(tmp_path).items() if ".tmp" not in name}
        assert visible != {"old", "new"}  # So a kill leaves no mixture either.
        if next(moves) == failing_move:
            raise OSError("disk full")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", move)
    with pytest.raises(OSError, match="disk full"):
        write_folder(tmp_path / "model", "new")
    assert content(tmp_path) == before


@pytest.mark.parametrize("name", ["model.keras", "model.weights.h5"])
def test_a_failed_save_keeps_the_old_model(name, tmp_path, monkeypatch):
    model = kne.build_mlp(3, embedding=None, normalization=None, task="binary", hidden_dims=[2])
    save = model.save if name == "model.keras" else model.save_weights
    save(tmp_path / name)
    old = (tmp_path / name).read_bytes()
    model.set_weights([weight + 1 for weight in model.get_weights()])
    failure = mock.Mock(side_effect=OSError("disk full"))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
        patch.setattr(keras.layers.Dense, "save_own_variables", failure)
        save(tmp_path / name)
    monkeypatch.setattr("builtins.input", lambda prompt: "n")
    save(tmp_path / name, overwrite=False)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]
    save(tmp_path / name)
    assert (tmp_path / name).read_bytes() != old


def test_a_failed_write_names_the_users_path(tmp_path):
    path = tmp_path / "model.kne"
    path.write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="model.kne"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    with pytest.raises(FileNotFoundError, match="nowhere/model.kne"):
        write_atomically(tmp_path / "nowhere" / "model.kne", b"new")
