"""Sending a folder to a server as a tar archive. These functions block."""

import tarfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from retinue.core.errors import InputError
from retinue.core.files import MAX_FILES, File
from retinue.core.limits import MAX_ATTACHMENT_BYTES
from retinue.core.text import storable
from retinue.storage.attachments import keep
from retinue.storage.blobs import Blobs
from retinue.storage.gathering import Attachment, folder_id
from retinue.storage.snapshots import snapshots

_MOST_MEMBERS = 5 * MAX_FILES  # an archive may also hold folders, and what is ignored
_LONGEST_LINK = 4096
_FOLDER, _LINK = "RETINUE.folder", "RETINUE.link"


def pack(files: Sequence[Attachment], archive: Path) -> None:
    with (
        snapshots(file.source for file in files) as copies,
        tarfile.open(archive, "w:gz", compresslevel=1) as tar,
    ):
        for file, copy in zip(files, copies, strict=True):
            member = tarfile.TarInfo(file.spelled)
            member.size, member.mode = copy.stat().st_size, 0o755 if file.executable else 0o644
            said = {_FOLDER: file.folder, _LINK: file.link}
            member.pax_headers = {key: text for key, text in said.items() if text}
            with copy.open("rb") as content:
                tar.addfile(member, content)


def keep_archive(archive: Path, blobs: Blobs) -> list[File]:
    """Store an archive's files, chosen as those of a folder on this machine would be."""
    folder = archive.with_name("folder")
    headers = _unpack(archive, folder)
    files = keep([folder], blobs)
    # An archive that `pack` did not make is the same folder only if it holds the same.
    unnamed = folder_id(ascii([(file.path, file.digest) for file in files]).encode())

    def as_packed(file: File) -> File:
        said = headers.get(file.spelled or file.path, {})
        origin = {
            "folder": folder_id((said.get(_FOLDER) or unnamed).encode(errors="replace")),
            "link": storable(said.get(_LINK, "")) or None,
        }
        return file.model_copy(update=origin)

    return [*map(as_packed, files)]


def _unpack(archive: Path, folder: Path) -> dict[str, Mapping[str, str]]:
    """Extract an archive's plain files only. Returns the headers that `pack` gave each of them."""
    size, headers = 0, dict[str, Mapping[str, str]]()
    folder.mkdir()
    try:
        with tarfile.open(archive) as tar:
            for number, member in enumerate(tar, 1):
                if number > _MOST_MEMBERS or (size := size + member.size) > MAX_ATTACHMENT_BYTES:
                    most = f"{_MOST_MEMBERS:,} entries and {MAX_ATTACHMENT_BYTES >> 30} GB"
                    raise InputError(f"A folder's archive can hold {most}. Send less.")
                if member.isfile():
                    tar.extract(member, folder, filter="data")
                    said = member.pax_headers
                    headers[member.name] = {
                        key: said[key][:_LONGEST_LINK] for key in (_FOLDER, _LINK) if key in said
                    }
    except (tarfile.TarError, EOFError, zlib.error, NotADirectoryError, IsADirectoryError) as error:
        raise InputError(
            f"That is no sound tar archive ({type(error).__name__}). Make one with: tar cz -C DIR ."
        ) from None
    return headers
