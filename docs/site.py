"""A MkDocs hook, so that the links which work in the repository also work on the site.

The pages at the repository's root join the site, and so does each source file that a page links to.
"""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
ROOT_PAGES = {
    "index.md": "README.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
}
SOURCE_LINK = re.compile(r"\]\(\.\./([^)]+)\)")


def on_files(files: Files, config: Any) -> Files:
    """Adds the root's pages, and the linked source files as plain text."""
    pages = (page.content_string for page in files.documentation_pages())
    for source in {source for page in pages for source in SOURCE_LINK.findall(page)}:
        content = (ROOT / source).read_bytes()
        files.append(File.generated(config, f"source/{source}.txt", content=content))
    for name, source in ROOT_PAGES.items():
        text = (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Points the links to source files at their copies, and unescapes the bars in tables.

    GitHub needs a backslash before a bar in a table's code, which Python-Markdown would show.
    """
    return SOURCE_LINK.sub(r"](source/\1.txt)", markdown).replace("\\|", "|")
