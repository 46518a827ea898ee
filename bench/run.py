"""Runs the benchmarks beside their peers, and writes each one's tables as Markdown."""

import argparse
import importlib
from pathlib import Path

SECTIONS = (
    "solves",
    "kernels",
    "prediction",
    "race",
    "growth",
    "interpolation",
    "audit",
    "proofs",
    "accuracy",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public tables")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        text = importlib.import_module(name).run(arguments.data, arguments.out)
        (arguments.out / f"{name}.md").write_text(text, encoding="utf-8")
        print(f"## {name}\n\n{text}", flush=True)


if __name__ == "__main__":
    main()
