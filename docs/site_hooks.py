"""What MkDocs needs to build the site from pages that are written to be read in the repository."""

import logging
import os
import re
import tempfile
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
OUTSIDE_PAGES = {
    "index.md": ROOT / "README.md",
    "changelog.md": ROOT / "CHANGELOG.md",
    "contributing.md": ROOT / "CONTRIBUTING.md",
    "bundle.md": ROOT / "bundles/lne/docs/README.md",
    "model_card.md": ROOT / "bundles/lne/docs/model_card.md",
}
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#]+")
REMOTE_RESOURCE = re.compile(r"""(?:\bsrc|<link\b[^>]*\bhref)=["']?((?:https?:)?//[^"'\s>]+)""")

logger = logging.getLogger("mkdocs.hooks")
_import_path = tempfile.TemporaryDirectory()


class Examples(griffe.Extension):
    """Show a docstring's `Example:` as code. mkdocstrings does that only for `Examples:`."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        """Rename the section."""
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")


@event_priority(100)
def on_config(config: MkDocsConfig) -> None:
    """Show mkdocstrings the source under its import name, whatever the checkout's folder is called."""
    package = Path(_import_path.name) / "lne"
    if not package.exists():
        package.mkdir()
        (package / "__init__.py").touch()
        for name in ("models", "pipeline", "preprocessing"):
            (package / name).symlink_to(ROOT / name)
    config.plugins["mkdocstrings"].config.handlers["python"]["paths"] = [_import_path.name]


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add the pages that lie outside `docs`."""
    for name, path in OUTSIDE_PAGES.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each link from a file in the repository to that file's place in the site."""
    folder = OUTSIDE_PAGES.get(page.file.src_uri, DOCS / page.file.src_uri).parent
    names = {path: name for name, path in OUTSIDE_PAGES.items()}

    def in_site(link: re.Match[str]) -> str:
        target = (folder / link[0]).resolve()
        return names.get(target, os.path.relpath(target, DOCS))

    return RELATIVE_LINK.sub(in_site, markdown)


def on_post_page(html: str, page: Page, **_: object) -> None:
    """Fail a strict build if a page would load a script, style or picture from the network."""
    for address in REMOTE_RESOURCE.findall(html):
        logger.warning(f"{page.file.src_uri} loads {address} from the network.")
