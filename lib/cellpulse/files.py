"""Files on any file system that Hadoop reaches. Paths are Hadoop's: no percent-escapes."""

import io
import os
import pathlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from cellpulse.errors import InputError, WorkspaceError

Location = str | os.PathLike[str]
Paths = Location | Sequence[Location]
_PIECE_BYTES = 2**22


@dataclass(frozen=True)
class File:
    path: str
    size: int
    modified: int


def shown(path: str) -> str:
    """A path as the user would write it."""
    return re.sub(r"^file:(//)?", "", path)


def literal(path: str) -> str:
    """The path escaped for Spark's readers, which take brackets and stars for a glob."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


class Files:
    def __init__(self, spark: SparkSession) -> None:
        jvm: Any = spark._jvm
        hadoop = jvm.org.apache.hadoop
        self._new_path = hadoop.fs.Path
        self._glob_filter = hadoop.fs.GlobFilter
        self._permission = hadoop.fs.permission.FsPermission
        self._jvm = jvm
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()
        self._codecs = hadoop.io.compress.CompressionCodecFactory(self._conf)

    def qualified(self, path: Location) -> str:
        text = os.path.expanduser(path)
        if not re.match(r"/|[\w+.-]+:/", text):
            # Hadoop would take what stands before a colon for a scheme, and the JVM misses a notebook's chdir.
            is_local = self._conf.get("fs.defaultFS").startswith("file:")
            text = os.path.abspath(text) if is_local else f"./{text}"
        system, location = self._locate(text)
        return system.makeQualified(location).toString()

    def find(self, patterns: Paths) -> list[File]:
        """The files that these files, folders and globs name, each once. Hidden files in folders are not data."""
        found: dict[str, File] = {}
        for pattern in [patterns] if isinstance(patterns, str | os.PathLike) else patterns:
            system, location = self._locate(self.qualified(pattern))
            if not system.exists(location):
                matches = [match for match in self._glob(system, location) if not _hidden(match)]
            elif _hidden(status := system.getFileStatus(location)) and status.isFile():
                raise InputError(f"Spark does not read {pattern}, as its name starts with _ or a dot. Rename it.")
            else:
                matches = [status]
            if not matches:
                raise InputError(f"{pattern} does not exist. Give a file, a folder or a glob that matches one.")
            files = [file for match in matches for file in _walk(system, match)]
            if not files:
                raise InputError(f"There is no file in {pattern}.")
            found.update({file.path: file for file in files})
        return [found[path] for path in sorted(found)]

    def one(self, path: Location) -> File:
        first, *others = self.find(path)
        if others:
            raise InputError(f"{path} names {len(others) + 1:,} files. Give one.")
        return first

    def names(self, folder: str) -> list[str]:
        system, location = self._locate(folder)
        if not system.exists(location):
            return []
        return sorted(status.getPath().getName() for status in system.listStatus(location))

    def exists(self, path: str) -> bool:
        system, location = self._locate(path)
        return system.exists(location)

    def read(self, path: str, limit: int = 2**31 - 16) -> bytes:
        """The first bytes, decompressed as Spark would by the file's extension."""
        system, location = self._locate(path)
        stream = system.open(location)
        try:
            if codec := self._codecs.getCodec(location):
                stream = codec.createInputStream(stream)
            return _next_bytes(self._jvm, stream, limit)
        finally:
            stream.close()

    def copy_to(self, path: str, folder: pathlib.Path) -> pathlib.Path:
        """A file on this machine with the same content, for libraries that read no other kind."""
        local = folder / path.rpartition("/")[2]
        if path.startswith("file:"):
            local.symlink_to(shown(path))
        else:
            system, location = self._locate(path)
            system.copyToLocalFile(False, location, self._new_path(f"file:{local}"), True)
        return local

    def open(self, file: File) -> io.RawIOBase:
        system, location = self._locate(file.path)
        return _SeekableStream(self._jvm, system.open(location), file.size)

    def write(self, path: str, data: bytes) -> None:
        system, location = self._locate(path)
        stream = system.create(location, True)
        try:
            # Each piece crosses to the JVM as text, in several copies.
            for start in range(0, len(data), _PIECE_BYTES):
                stream.write(data[start : start + _PIECE_BYTES])
        finally:
            stream.close()

    def create(self, path: str, data: bytes) -> bool:
        """Write a file unless it exists."""
        system, location = self._locate(path)
        try:
            stream = system.create(location, False)
            stream.write(data)
            stream.close()
        except Py4JJavaError as error:
            if not re.search("AlreadyExists|AlreadyBeingCreated|RemoteFileChanged", str(error.java_exception)):
                raise
            return False
        return True

    def make_private_folder(self, path: str) -> None:
        system, location = self._locate(path)
        if not system.exists(location) and not system.mkdirs(location, self._permission("700")):
            raise WorkspaceError(f"Cannot create {shown(path)}. Choose an --out that you may write to.")

    def move(self, source: str, target: str) -> None:
        system, location = self._locate(source)
        if not system.rename(location, self._new_path(target)):
            raise WorkspaceError(f"Cannot move {shown(source)} to {shown(target)}.")

    def delete(self, path: str) -> None:
        system, location = self._locate(path)
        system.delete(location, True)

    def _glob(self, system: Any, pattern: Any) -> list[Any]:
        """Hadoop's own glob fails on a colon in a file's name, as in a time of day, so the last step is ours."""
        matches = self._glob_filter(pattern.getName())
        folders = (folder for folder in system.globStatus(pattern.getParent()) or [] if folder.isDirectory())
        return [status for folder in folders for status in system.listStatus(folder.getPath(), matches)]

    def _locate(self, path: str) -> tuple[Any, Any]:
        location = self._new_path(path)
        return location.getFileSystem(self._conf), location


def _next_bytes(jvm: Any, stream: Any, limit: int) -> bytes:
    """As text, since Py4J converts an array of bytes one by one, at 3 MB a second."""
    content = getattr(jvm, "java.io.ByteArrayOutputStream")()
    getattr(jvm, "org.apache.commons.io.IOUtils").copyLarge(stream, content, 0, limit)
    return content.toString("ISO-8859-1").encode("latin-1")


def _hidden(status: Any) -> bool:
    name = status.getPath().getName()
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _walk(system: Any, status: Any) -> Iterator[File]:
    if status.isFile():
        yield File(status.getPath().toString(), status.getLen(), status.getModificationTime())
        return
    for child in system.listStatus(status.getPath()):
        if not _hidden(child):
            yield from _walk(system, child)


class _SeekableStream(io.RawIOBase):
    """Lets pyarrow read a Parquet footer through Hadoop."""

    def __init__(self, jvm: Any, stream: Any, size: int) -> None:
        self._jvm, self._stream, self._size, self._position = jvm, stream, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        self._stream.seek(self._position)
        data = _next_bytes(self._jvm, self._stream, self._size - self._position if size < 0 else size)
        self._position += len(data)
        return data

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()
