"""Writes the generated parts of the package, or with `--check` fails if they are stale."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from from_async import HAND_WRITTEN, synchronous
from from_openapi import Api

SDK = Path(__file__).resolve().parents[1]
REPO = SDK.parents[1]
PACKAGE = SDK / "src" / "glac"


def sources() -> dict[str, str]:
    """Each generated file's text, by its path in the package."""

    def marked(origin: str, text: str) -> str:
        return f"# Generated from {origin} by scripts/generate.py. Do not edit.\n{text}"

    api = Api(json.loads((REPO / "docs" / "openapi.json").read_bytes()))
    modules = {"types.py": api.types, "params.py": api.params, "_operations.py": api.operations}
    files = {name: marked("docs/openapi.json", write()) for name, write in modules.items()}
    for path in (PACKAGE / "_async").glob("*.py"):
        if path.name != HAND_WRITTEN:
            text = synchronous(path.read_text("utf-8"))
            files[f"_sync/{path.name}"] = marked(f"_async/{path.name}", text)
    return files


def formatted(files: dict[str, str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "_sync").mkdir()
        for name, text in files.items():
            Path(folder, name).write_text(text, "utf-8")
        options = ["--quiet", "--no-cache", "--config", str(REPO / "ruff.toml"), folder]
        for verb in ["check", "--select", "I,F401", "--fix"], ["format"]:
            subprocess.run([sys.executable, "-m", "ruff", *verb, *options], check=True)
        return {name: Path(folder, name).read_text("utf-8") for name in files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing")
    check = parser.parse_args().check

    wanted = {PACKAGE / name: text for name, text in formatted(sources()).items()}
    orphans = set((PACKAGE / "_sync").glob("*.py")) - {*wanted, PACKAGE / "_sync" / HAND_WRITTEN}
    stale = {p for p, text in wanted.items() if not p.exists() or p.read_text("utf-8") != text}
    if check and (stale or orphans):
        names = ", ".join(sorted(str(path.relative_to(PACKAGE)) for path in stale | orphans))
        sys.exit(f"out of date: {names}; run sdk/python/scripts/generate.py")
    for path in stale:
        path.write_text(wanted[path], "utf-8")
    for path in orphans:
        path.unlink()


if __name__ == "__main__":
    main()
