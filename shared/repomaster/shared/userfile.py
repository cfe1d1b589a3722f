"""Changes a text file that is the user's own, and keeps its mode, owner, links, BOM and line ends."""

import contextlib
import errno
import os
import stat

from repomaster.shared.disk import replacing, sync

_BOM = "\ufeff"


class UserFile:
    """`text` is empty if there is no file. Raises OSError, and UnicodeError if it is not UTF-8."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)  # people link such files into a folder of dotfiles
        self._info = os.stat(self.path) if os.path.exists(self.path) else None
        saved = ""
        if self._info:
            if not stat.S_ISREG(self._info.st_mode):
                raise OSError(errno.EINVAL, "It is not an ordinary file")
            with open(self.path, encoding="utf-8", newline="") as file:
                saved = file.read()
        self._bom = _BOM * saved.startswith(_BOM)
        self._line_end = "\r\n" if 0 < saved.count("\n") == saved.count("\r\n") else "\n"
        self.text = saved.removeprefix(_BOM).replace(self._line_end, "\n")

    @property
    def exists(self) -> bool:
        return self._info is not None

    def check_writable(self) -> None:
        """Renaming over a file would succeed although its mode protects it."""
        if self._info and not (self._info.st_mode & stat.S_IWUSR and os.access(self.path, os.W_OK)):
            raise OSError(errno.EACCES, "It is read-only")

    def save(self, text: str) -> None:
        """Hold the folder's lock."""
        self.check_writable()
        data = (self._bom + text.replace("\n", self._line_end)).encode()
        if self._info and self._info.st_nlink > 1:  # a new file would part it from its other names
            with open(self.path, "r+b") as same:
                same.write(data)
                same.truncate()
                sync(same.fileno())
            return
        with replacing(self.path) as new:
            if self._info:
                with contextlib.suppress(PermissionError):
                    os.fchown(new.fileno(), self._info.st_uid, self._info.st_gid)
                os.fchmod(new.fileno(), stat.S_IMODE(self._info.st_mode))
            new.write(data)
