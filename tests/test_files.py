"""Saving and exporting behave as an ordinary write does, but for being whole or not at all."""

import io
import os
import stat
import threading

import numpy as np
import pytest
import rkbs
from reference import random_function

F = random_function(rkbs.Space(3, 1, (4, 1), "tanh"), 100)

pytestmark = pytest.mark.parametrize("method", ["save", "to_onnx"])


def test_permissions_and_links_are_kept(method, tmp_path):
    target, link = tmp_path / "f", tmp_path / "link"
    target.touch()
    target.chmod(0o640)
    link.symlink_to(target)
    getattr(F, method)(link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert target.stat().st_size > F.thetas.size


def test_a_new_file_follows_the_umask(method, tmp_path):
    (tmp_path / "plain").touch()
    getattr(F, method)(tmp_path / "f")
    assert (tmp_path / "f").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("name", ["", "missing/f", "new/", "file/f"])
def test_refusals_are_those_of_open(method, name, tmp_path):
    (tmp_path / "file").touch()
    path = f"{tmp_path}/{name}"
    with pytest.raises(OSError, match="Errno") as expected, open(path, "wb"):
        pass
    with pytest.raises(expected.type) as caught:
        getattr(F, method)(path)
    assert caught.value.filename == path
    assert os.listdir(tmp_path) == ["file"]


def test_a_read_only_file_is_refused(method, tmp_path, python):
    (tmp_path / "f").write_text("old")
    (tmp_path / "f").chmod(0o444)
    tmp_path.chmod(0o777)
    code = f"""
        import io, pytest, rkbs
        write = rkbs.Expansion(rkbs.Space(1), [1, 1, 1, 1], 1).{method}
        write(io.BytesIO())
        os.path.realpath = lambda path: path  # the folders above are private
        if os.getuid() == 0:
            os.setuid(65534)
        write("g")
        with pytest.raises(PermissionError, match="'f'"):
            write("f")
    """
    python(code, cwd=tmp_path)
    assert (tmp_path / "f").read_text() == "old"


def test_a_failed_write_keeps_the_old_file(method, tmp_path, python):
    (tmp_path / "f").write_text("old")
    code = f"""
        import resource, signal, numpy as np, pytest, rkbs
        f = rkbs.Expansion(rkbs.Space(1), np.ones((1000, 4)), 1)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        with pytest.raises(OSError, match="'f'"):
            f.{method}("f")
    """
    python(code, cwd=tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]


def test_open_files_and_pipes(method, tmp_path):
    getattr(F, method)(buffer := io.BytesIO())
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=getattr(F, method), args=[pipe])
    writer.start()
    if method == "save":
        buffer.seek(0)
        for source in (pipe, buffer):
            np.testing.assert_array_equal(rkbs.load(source).thetas, F.thetas)
    else:
        assert pipe.read_bytes() == buffer.getvalue()
    writer.join()
    assert pipe.is_fifo()
    with pytest.raises(ValueError, match="binary"):
        getattr(F, method)(io.StringIO())
