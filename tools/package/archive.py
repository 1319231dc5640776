"""Tar files whose bytes depend only on the names, modes and contents of their entries."""

import gzip
import io
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath


@dataclass(frozen=True)
class Entry:
    """A file if it has `content`, a symbolic link if it has `link`, and otherwise a folder."""

    content: bytes | None = None
    link: str = ""
    mode: int = 0o755


Tree = Mapping[str, Entry]


def text_file(content: str | bytes) -> Entry:
    return Entry(content.encode() if isinstance(content, str) else content, mode=0o644)


def read_tree(folder: Path, under: str) -> Tree:
    """Its programs and libraries. Their modes are not read, since those depend on the umask."""
    return {
        f"{under}/{path.relative_to(folder)}": (
            Entry(link=str(path.readlink())) if path.is_symlink() else Entry(path.read_bytes())
        )
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def tar(tree: Tree, mtime: int) -> bytes:
    folders = {str(above): Entry() for name in tree for above in PurePosixPath(name).parents[:-1]}
    written = io.BytesIO()
    with tarfile.open(fileobj=written, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, entry in sorted({**folders, **tree}.items()):
            header = tarfile.TarInfo(name)
            header.mode, header.mtime = entry.mode, mtime
            if entry.content is not None:
                header.size = len(entry.content)
            elif entry.link:
                header.type, header.linkname = tarfile.SYMTYPE, entry.link
            else:
                header.type = tarfile.DIRTYPE
            archive.addfile(header, io.BytesIO(entry.content or b""))
    return written.getvalue()


def compress(data: bytes) -> bytes:
    return gzip.compress(data, compresslevel=6, mtime=0)
