"""Generate docs/api/ from the docstrings. With `--check`, fail if the pages are out of date."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).resolve().parents[1]
OUTPUT_DIRECTORY = ROOT / "docs/api"
MODULES = (
    *("callbacks", "modules", "datamodules", "data", "partition", "groups", "losses", "metrics"),
    *("samplers", "networks", "backbones", "augmentation", "seeding", "errors", "cli", "compare"),
    *("training", "audit", "trained", "export"),
)
NOTICE = "<!-- Generated from the docstrings by docs/generate_api.py. Do not edit. -->"
INDEX_INTRODUCTION = """# API reference

The classes and functions that programs import. In shapes, `N` is the number of samples and `C` \
the number of classes. The examples run as doctests.

```python
from feedlight.losses import generalized_cross_entropy

help(generalized_cross_entropy)
```

| Module | Contents |
|---|---|"""


def list_public_members(parent: Any) -> list[Any]:
    """Return the documented classes and functions that `parent` exports or defines."""
    if parent.is_module and parent.exports:
        members = [parent.members[str(name)] for name in parent.exports]
    else:
        members = [member for member in parent.members.values() if not member.is_alias]
    return [
        member
        for member in members
        if not member.name.startswith("_")
        and member.docstring
        and (member.is_class or member.is_function or "property" in member.labels)
    ]


def format_signature(member: Any) -> str:
    """Return the declaration of a class, function or property, one parameter per line if long."""
    if member.is_attribute:
        return f"{member.name}: {member.annotation}"
    function = member.members.get("__init__") if member.is_class else member
    parameters = []
    for parameter in function.parameters if function else ():
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        if parameter.kind.value == "keyword-only" and "*" not in parameters:
            parameters.append("*")
        if parameter.name not in ("self", "cls"):
            default = "" if stars or parameter.default is None else f" = {parameter.default}"
            parameters.append(f"{stars}{parameter.name}: {parameter.annotation}{default}")
    suffix = "" if member.is_class else f" -> {member.returns}"
    if len(line := f"{member.name}({', '.join(parameters)}){suffix}") <= 90:
        return line
    return "\n".join([f"{member.name}(", *(f"    {text}," for text in parameters), f"){suffix}"])


def render_docstring(docstring: Any) -> Iterator[str]:
    """Yield one Markdown block per section."""
    options = {"returns_multiple_items": False, "returns_named_value": False, "warnings": False}
    for section in docstring.parse("google", **options):
        if section.kind.value == "text":
            yield section.value
        elif section.kind.value == "admonition" and ">>>" in section.value.description:
            yield f"```pycon\n{section.value.description}\n```"
        elif section.kind.value == "admonition":
            yield f"**{section.title}:** {section.value.description}"
        else:
            yield f"**{section.kind.value.capitalize()}**"
            yield "\n".join(map(format_item, section.value))


def format_item(item: Any) -> str:
    """Return the list entry of a parameter, attribute, return value or exception."""
    name = item.annotation if isinstance(item, griffe.DocstringRaise) else item.name
    description = " ".join(item.description.split())
    return f"- `{name}`: {description}" if name else f"- {description}"


def render_member(member: Any, prefix: str = "") -> Iterator[str]:
    """Yield the Markdown blocks of a class with its methods, or of a function."""
    yield f"{'###' if prefix else '##'} {prefix}{member.name}"
    yield f"```text\n{format_signature(member)}\n```"
    if member.is_class and member.bases:
        yield "Bases: " + ", ".join(f"`{base}`" for base in member.bases)
    yield from render_docstring(member.docstring)
    if member.is_class:
        for method in list_public_members(member.final_target if member.is_alias else member):
            yield from render_member(method, f"{member.name}.")


def render_pages() -> dict[str, str]:
    """Return the text of each page by file name."""
    package = griffe.load("feedlight", search_paths=[ROOT], resolve_aliases=True)
    pages, index = {}, [NOTICE, "", INDEX_INTRODUCTION]
    for name in MODULES:
        module = package[name]
        blocks = [NOTICE, f"# feedlight.{name}", *render_docstring(module.docstring)]
        for member in list_public_members(module):
            blocks += render_member(member)
        pages[f"{name}.md"] = "\n\n".join(blocks) + "\n"
        index.append(f"| [`feedlight.{name}`]({name}.md) | {module.docstring.lines[0]} |")
    return pages | {"README.md": "\n".join(index) + "\n"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="Compare without writing.")
    check_only = parser.parse_args().check
    pages = render_pages()
    current = {path.name: path.read_text("utf-8") for path in OUTPUT_DIRECTORY.glob("*.md")}
    if check_only:
        sys.exit(0 if current == pages else "docs/api is out of date. Run docs/generate_api.py.")
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for name in current.keys() - pages.keys():
        (OUTPUT_DIRECTORY / name).unlink()
    for name, text in pages.items():
        (OUTPUT_DIRECTORY / name).write_text(text, "utf-8", newline="\n")


if __name__ == "__main__":
    main()
