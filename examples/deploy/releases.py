"""A harmless kind of deployment: export a tag's files to a folder, and point the environment's link at it."""

import shutil
import subprocess
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from urllib.parse import quote, unquote
from zipfile import ZipFile

from sayso import ToolError

_GIT_SECONDS = 10
_REVISION = ".revision"
"""A release's own record of what it is, since its tag may later move or go."""
_REPLACED = ".replaced"
"""A release's record of the one that was live before it."""


@dataclass(frozen=True)
class Releases:
    repository: Path
    folder: Path

    def tags(self) -> dict[str, str]:
        """Each tag's object id, the newest first."""
        form = "--format=%(refname:strip=2) %(objectname)"
        listed = self._git(
            "for-each-ref", "--sort=-version:refname", "--sort=-creatordate", form, "refs/tags"
        )
        return dict(line.decode(errors="replace").split(" ") for line in listed.splitlines())

    def find(self, tag: str) -> str:
        """Git is given only the id, so a name such as `--output=x` can never become an option."""
        if object_id := self.tags().get(tag):
            return object_id
        raise ToolError(f"There is no tag {tag}. List the tags to see which there are.")

    def deploy(self, key: str, tag: str, environment: str) -> None:
        object_id = self.find(tag)
        archive = self._git("archive", "--format=zip", object_id)
        export, pending = self._paths(key, tag)
        self.folder.mkdir(parents=True, exist_ok=True)
        # The pending link comes first, and goes in the same instant as the switch: `went_live` relies on it.
        if not pending.is_symlink():
            pending.symlink_to(export.name, target_is_directory=True)
        shutil.rmtree(export, ignore_errors=True)
        export.mkdir()
        ZipFile(BytesIO(archive)).extractall(export)
        (export / _REVISION).write_text(object_id)
        link = self.folder / environment
        (export / _REPLACED).write_text(link.readlink().name if link.is_symlink() else "")
        pending.replace(link)

    def roll_back(self, tag: str, environment: str) -> str:
        """Put back the release that this tag replaced."""
        if self.live(environment) != tag:
            raise ToolError(f"{tag} is no longer live in {environment}, so nothing was rolled back.")
        link, pending = self.folder / environment, self.folder / f"{environment}.pending"
        if replaced := (link / _REPLACED).read_text():
            pending.unlink(missing_ok=True)
            pending.symlink_to(replaced, target_is_directory=True)
            pending.replace(link)
        else:
            link.unlink()
        return f"Live in {environment} now: {self.live(environment) or 'nothing'}."

    def went_live(self, key: str, tag: str) -> bool:
        """Whether this deployment made its switch, even if a later one has replaced it."""
        export, pending = self._paths(key, tag)
        return export.exists() and not pending.is_symlink()

    def live(self, environment: str) -> str | None:
        link = self.folder / environment
        return unquote(link.readlink().name.rpartition("@")[0]) if link.is_symlink() else None

    def changes(self, tag: str, environment: str) -> tuple[list[str], list[str]]:
        """The commits that deploying this tag would add, and those that it would take away."""
        new, record = self.find(tag), self.folder / environment / _REVISION
        if not record.exists():
            return self._log(new), []
        live = record.read_text()
        return self._log(f"{live}..{new}"), self._log(f"{new}..{live}")

    def _log(self, revisions: str) -> list[str]:
        listed = self._git("log", "--format=%h %s", "--abbrev=10", "--no-show-signature", revisions, "--")
        return [line.decode(errors="replace") for line in listed.splitlines()]

    def _paths(self, key: str, tag: str) -> tuple[Path, Path]:
        return self.folder / f"{quote(tag, safe='')}@{key[:16]}", self.folder / f"{key[:16]}.pending"

    def _git(self, *arguments: str) -> bytes:
        command = ["git", "-C", str(self.repository), *arguments]
        try:
            return subprocess.run(command, capture_output=True, check=True, timeout=_GIT_SECONDS).stdout
        except subprocess.CalledProcessError as error:
            cause = error.stderr.decode(errors="replace").strip()
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = str(error)
        raise ToolError(f"git failed ({cause}): check that DEPLOY_REPO names a git repository.")
