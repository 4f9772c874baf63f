"""A folder on its way to a server, as a tar archive. These block."""

import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from retinue.core.errors import InputError
from retinue.core.files import MAX_FILES
from retinue.core.limits import MAX_ATTACHMENT_BYTES
from retinue.storage.gathering import Attachment
from retinue.storage.snapshots import snapshots

_MOST_MEMBERS = 5 * MAX_FILES  # an archive may also hold folders, and what is ignored


def pack(files: Sequence[Attachment], archive: Path) -> None:
    with (
        snapshots(file.source for file in files) as copies,
        tarfile.open(archive, "w:gz", compresslevel=1) as tar,
    ):
        for file, copy in zip(files, copies, strict=True):
            member = tarfile.TarInfo(file.spelled)
            member.size, member.mode = copy.stat().st_size, 0o755 if file.executable else 0o644
            with copy.open("rb") as content:
                tar.addfile(member, content)


def unpacked(archive: Path) -> Path:
    """A folder beside the archive, with only its plain files."""
    folder, size = archive.with_name("folder"), 0
    folder.mkdir()
    try:
        with tarfile.open(archive) as tar:
            for number, member in enumerate(tar, 1):
                if number > _MOST_MEMBERS or (size := size + member.size) > MAX_ATTACHMENT_BYTES:
                    most = f"{_MOST_MEMBERS:,} entries and {MAX_ATTACHMENT_BYTES >> 30} GB"
                    raise InputError(f"A folder's archive can hold {most}. Send less.")
                if member.isfile():
                    tar.extract(member, folder, filter="data")
    except (tarfile.TarError, EOFError, zlib.error, NotADirectoryError, IsADirectoryError) as error:
        raise InputError(
            f"That is no sound tar archive ({type(error).__name__}). Make one with: tar cz -C DIR ."
        ) from None
    return folder
