"""A missing extra names a command for how Retinue was installed. `scripts/installs.py` runs it."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from retinue.core.errors import missing_extra
from retinue.core.installation import Installation

GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc1", "requested_revision": "main"}}


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    about = tmp_path / "retinue-9.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: retinue\nVersion: 9")
    monkeypatch.syspath_prepend(tmp_path)
    return lambda **origin: (about / "direct_url.json").write_text(json.dumps(origin))


def advised():
    return shlex.split(str(missing_extra("It", "data")).partition("Install it with: ")[2])


def test_a_folder_a_wheel_and_an_editable_folder(installed_from, tmp_path):
    (folder := tmp_path / "Ann's $code").mkdir()
    (wheel := folder / "retinue-9-py3-none-any.whl").touch()
    installed_from(url=folder.as_uri(), dir_info={"editable": True})
    assert advised() == [sys.executable, "-m", "pip", "install", "-e", f"{folder}[data]"]
    for path in folder, wheel:
        installed_from(url=path.as_uri())
        assert advised()[4:] == [f"retinue[data] @ {path.as_uri()}"]
    wheel.unlink()
    assert advised()[4:] == ["retinue[data]==9"]


@pytest.mark.parametrize(
    ("origin", "url"),
    [
        ({"url": "https://ann:s3cret@git.test/r.git", **GIT}, "git+https://git.test/r.git@abc1"),
        ({"url": "https://s3cret@git.test:8/r", **GIT}, "git+https://git.test:8/r@abc1"),
        ({"url": "ssh://git:s3cret@git.test/r", **GIT}, "git+ssh://git@git.test/r@abc1"),
        ({"url": "file:///", **GIT}, "git+file://localhost/@abc1"),
        ({"url": "https://files.test/r.whl?token=s3cret"}, "https://files.test/r.whl"),
        (
            {"url": "https://git.test/r", "subdirectory": "lib", **GIT},
            "git+https://git.test/r@abc1#subdirectory=lib",
        ),
    ],
)
def test_a_url_keeps_its_commit_and_loses_its_credentials(installed_from, origin, url):
    installed_from(**origin)
    assert advised()[4:] == [Installation.find().requirement("data")] == [f"retinue[data] @ {url}"]


def test_with_no_pip_it_is_uv_and_with_no_origin_the_installed_version(installed_from, monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert advised() == ["uv", "pip", "install", "--python", sys.executable, "retinue[data]==9"]


def test_no_page_says_to_install_retinue_from_an_index():
    root = Path(__file__).parents[2]
    pages = [*root.glob("*.md"), *root.glob("docs/*.md"), *root.glob("notebooks/*.ipynb")]
    by_name = re.compile(r"""install\W+(-U\W+)?retinue\[[\w,-]+\](?! @)""", re.IGNORECASE)
    assert [page.name for page in pages if by_name.search(page.read_text())] == []
