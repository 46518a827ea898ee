import ast
import importlib.metadata
from pathlib import Path

import rkbs
from rkbs._base.native import core


def test_the_version_is_the_installed_one():
    assert rkbs.__version__ == rkbs.build_info()["rkbs"] == importlib.metadata.version("rkbs")


def test_the_stub_declares_all_of_the_core_and_no_more():
    def declared(body):
        named = (getattr(node, "name", None) or getattr(node, "target", None) for node in body)
        names = {getattr(name, "id", name) for name in named if name}
        return {name for name in names if not name.startswith("_")}

    def public(namespace):
        return {name for name in vars(namespace) if not name.startswith("_")}

    stub = ast.parse(Path(rkbs.__file__).with_name("_base").joinpath("core.pyi").read_text())
    assert declared(stub.body) == public(core)
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            assert declared(node.body) == public(getattr(core, node.name))
