import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FORBIDDEN = {
    "preprocessing": ("lne.models", "lne.pipeline", "lne.bundles", "pandas"),
    "models": ("lne.preprocessing", "lne.pipeline", "lne.bundles", "pandas", "pathlib", "nibabel"),
}


def imported(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def test_relative_and_nested_imports_are_seen():
    source = "from .. import pipeline\ndef f():\n    from ..preprocessing.scan import like"
    assert list(imported(source, "lne.models")) == ["lne.pipeline", "lne.preprocessing.scan.like"]


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_run_one_way(folder):
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    for path in files:
        package = ".".join(["lne", *path.parent.relative_to(ROOT).parts])
        wrong = [name for name in imported(path.read_bytes(), package) if name.startswith(FORBIDDEN[folder])]
        assert not wrong, path


def test_the_command_line_loads_no_heavy_library():
    code = "import sys, lne.pipeline.cli; print(*{'torch', 'numpy', 'pandas', 'monai'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
