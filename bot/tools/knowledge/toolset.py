"""`Knowledge`, which puts the search of a folder in an agent's `tools`."""

import os
import re
import unicodedata
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sayso.tools.knowledge.files import check_folder
from sayso.tools.tool import Toolset, check_name

if TYPE_CHECKING:
    from sayso.tools.knowledge.folder import IndexedFolder
    from sayso.tools.knowledge.reading import PdfLimits


class Knowledge(Toolset):
    """A folder of Markdown, text, HTML and PDF files, as one tool that searches them.

    The search is by words. It ignores case, accents and English endings, and handles Chinese, Japanese,
    Korean and Thai. Where over 2,000 passages match, it ranks only those with the query's rarer words, or
    with the most of its common ones.

    With up to 200 files, each search sees the latest changes. A larger folder is scanned in the background.
    While files are being indexed, a search waits 10 seconds and then answers from what has been read.

    Args:
        folder: It is searched with its subfolders, and changes to it are noticed.
        public: Outsiders may be told what it holds. Otherwise it is not searched where one asks or can read.
        name: The tool's name. By default, `search_` and the folder's name.
        description: What the folder holds, as the model should know it.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, public: bool = False, name: str = "", description: str = ""
    ) -> None:
        if not isinstance(folder, str | os.PathLike) or not str(folder).strip():
            raise TypeError(f'Knowledge takes the path of one folder, such as "docs", not {folder!r}.')
        if not isinstance(public, bool):
            raise TypeError(f"public={public!r} must be True or False.")
        # Links are left as they are, since a deployment may point one at each new release.
        self.folder = Path(folder).expanduser().absolute()
        self.public = public
        self.name = name or tool_name(Path(os.path.normpath(self.folder)).name)
        self.description = description
        check_name(self.name)
        check_folder(self.folder)

    def __repr__(self) -> str:
        return f"Knowledge({str(self.folder)!r}, public={self.public})"

    @asynccontextmanager
    async def open(
        self, *, taken: Collection[str], limits: "PdfLimits | None" = None
    ) -> AsyncIterator["IndexedFolder"]:
        from sayso.tools.knowledge.folder import IndexedFolder

        async with IndexedFolder(self, limits).running() as folder:
            yield folder


def tool_name(about: str) -> str:
    letters = unicodedata.normalize("NFKD", about).encode("ascii", "ignore").decode().lower()
    return f"search_{'_'.join(re.findall('[a-z0-9]+', letters)) or 'documents'}"[:64]


def check_nesting(folders: Sequence[Knowledge]) -> None:
    """Refuse a private folder that the search of a public one would take in."""
    for private in (each for each in folders if not each.public):
        for public in (each for each in folders if each.public):
            if public.folder.resolve() in private.folder.resolve().parents:
                raise ValueError(
                    f"The private folder {private.folder} is inside the public {public.folder}, "
                    "so outsiders could search it: move it out."
                )
