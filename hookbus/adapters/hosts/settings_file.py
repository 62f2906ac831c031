"""A host's settings file, read and written back just as its owner saved it."""

from __future__ import annotations

import errno
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hookbus.adapters.hosts.jsonc import Document, end_of_gap
from hookbus.errors import ConfigError
from hookbus.text.files import decode_text, encoding_of

_MARK = "\ufeff"


class TextFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self.target = Path(os.path.realpath(path))  # a link into someone's dotfiles stays a link
        try:
            content, self.exists = self.target.read_bytes(), True
        except FileNotFoundError:
            content, self.exists = b"", False
        except OSError as error:
            raise ConfigError(
                f"Cannot read {path}: {error.strerror}. Check the path and its rights."
            ) from None
        decode_text(content, path)  # for its error, which names the line
        self.encoding = _exact_encoding(content)
        text = content.decode(self.encoding)
        self.marked, self.original = text.startswith(_MARK), text.removeprefix(_MARK)

    def save(self, text: str) -> None:
        if text != self.original:
            write_file(self.target, (_MARK * self.marked + text).encode(self.encoding))


class SettingsFile(TextFile):
    """One in JSON."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.blank = end_of_gap(self.original) == len(self.original)
        self.document = self._parse(self.original + _empty_object(self.original) * self.blank)

    @property
    def quirks(self) -> list[str]:
        """How it departs from plain JSON in UTF-8."""
        found = {
            "UTF-16": self.encoding == "utf-16-le" and self.marked,
            "its encoding": self.encoding != "utf-8" and not (self.encoding == "utf-16-le" and self.marked),
            "a byte-order mark": self.encoding == "utf-8" and self.marked,
            "comments": self.document.has_comments,
            "trailing commas": self.document.has_trailing_commas,
        }
        return [quirk for quirk, present in found.items() if present]

    def _parse(self, text: str) -> Document:
        remedy = "Mend the file and try again; it was left as it is."
        try:
            document = Document(text)
        except json.JSONDecodeError as error:
            raise ConfigError(
                f"{self.path}:{error.lineno}: this is not JSON ({error.msg}). {remedy}"
            ) from None
        except (RecursionError, ValueError):
            raise ConfigError(
                f"{self.path} is nested too deeply, or has too long a number. {remedy}"
            ) from None
        if not isinstance(document.value, dict):
            raise ConfigError(f"{self.path} must hold a JSON object. {remedy}")
        hooks = document.value.get("hooks", {})
        if not isinstance(hooks, dict):
            raise ConfigError(f'In {self.path}, "hooks" must be an object. {remedy}')
        return document


def _empty_object(blank: str) -> str:
    newline = "\r\n" if "\r\n" in blank else "\n"
    return newline * (blank != "" and not blank.endswith("\n")) + "{}" + newline


def _exact_encoding(content: bytes) -> str:
    """A codec that neither drops nor adds a byte-order mark."""
    encoding = encoding_of(content).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-{'le' if content[0] == 0xFF else 'be'}"
    return encoding


def write_file(path: Path, content: bytes, *, private: bool = False) -> None:
    """All at once where that is possible, keeping the file's owner, rights and other names."""
    try:
        path.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600 if private else 0o666)
        with open(path, "r+b") as file:  # also refuses a read-only file, which a rename would not
            if path.stat().st_nlink > 1 or not _replace(path, content, private):
                file.write(content)
                file.truncate()
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Check its rights and the disk.") from None


def _replace(path: Path, content: bytes, private: bool) -> bool:
    draft = None
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
            draft = file.name
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if hasattr(os, "chown"):
            os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        if not private:
            shutil.copystat(path, draft)
            os.utime(draft)
        os.replace(draft, path)
    except OSError as error:
        if draft:
            with suppress(OSError):
                os.unlink(draft)
        if not isinstance(error, PermissionError) and error.errno != errno.EBUSY:  # busy: a mounted file
            raise
        return False
    return True
