"""Writes api.md from the public docstrings. A test fails when that page is out of date.

python -m docs.make_api
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras_numembed as kne

PAGE = Path(__file__).with_name("api.md")
MODULES = (kne, kne.tuning, kne.plots, kne.datasets)
METHODS = ("adapt", "get_bin_edges", "fit", "predict", "predict_proba", "save", "load")
METHODS += ("predict_quantiles", "export", "infer", "transform", "build", "train", "wrap")
METHODS += ("embed", "to_shap", "decode")
_ONLY_OF = {"transform": "Schema", "build": "Recipe", "train": "Recipe"}
_OF_EVERY_LAYER = (
    "An embedding's `width` is the length of each feature's vector. A layer with `adapt` says by "
    "`is_adapted` whether it is ready to be called."
)
_LISTS = ("Args", "Attributes", "Raises")


def public_callables() -> Iterator[tuple[str, Any]]:
    """Yields each public function, class and method of ours, under its dotted name."""
    for module in MODULES:
        for name in module.__all__:
            path = f"{module.__name__}.{name}".removeprefix("keras_numembed.")
            if callable(value := getattr(module, name)):
                yield path, value
                for method in METHODS:
                    member = getattr(value, method, None)
                    if _is_ours(member) and _ONLY_OF.get(method, name) == name:
                        yield f"{path}.{method}", member


def parameters(value: Any) -> list[str]:
    """Returns a signature's parts, without annotations. keras-tuner's own are not repeated."""
    if not _is_ours(value.__init__ if inspect.isclass(value) else value):
        return ["..."]
    given = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in given if p.name != "self"]
    return re.split(r", (?![^(]*\))", str(inspect.Signature(bare))[1:-1])


def render() -> str:
    """Returns the page."""
    entries = dict(public_callables())
    links = [f"[`{n}`](#{n.replace('.', '').lower()})" for n in entries if not _is_method(n)]
    lines = ["# API reference", "Made from the docstrings by `python -m docs.make_api`."]
    lines.append(",\n".join(links))
    lines.append(_OF_EVERY_LAYER)
    first_with: dict[Any, str] = {}
    for name, value in entries.items():
        first = first_with.setdefault(getattr(value, "__func__", value), name)
        if first != name:
            lines.append(f"`{name}` is as `{first}`.")
            continue
        call = f"{name}({', '.join(parameters(value))})"
        call = textwrap.fill(call, 96, subsequent_indent="    ", break_on_hyphens=False)
        lines += [f"{'###' if _is_method(name) else '##'} {name}", f"```\n{call}\n```"]
        lines += map(_paragraph, inspect.getdoc(value).split("\n\n"))
    page = "\n\n".join(lines) + "\n"
    if absent := [path for path in _public_members() if not _mentions(page, path)]:
        raise ValueError(f"Describe these members in a docstring, or make them private: {absent}")
    return page


def _public_members() -> Iterator[str]:
    """Yields each member that a public class gets from this package and from no library."""
    for path, value in public_callables():
        bases = value.__mro__ if inspect.isclass(value) else ()
        inherited = {name for base in bases if not _is_ours(base) for name in dir(base)}
        for name in {name for base in filter(_is_ours, bases) for name in vars(base)} - inherited:
            if not re.fullmatch(r"_.*|set_\w+_request", name):  # scikit-learn adds the latter.
                yield f"{path}.{name}"


def _mentions(page: str, path: str) -> bool:
    return bool(re.search(rf"(`|\.|, |\(){path.rpartition('.')[2]}\b", page))


def _is_ours(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").startswith("keras_numembed")


def _is_method(name: str) -> bool:
    return name.rpartition(".")[2] in METHODS and name[0].isupper()


def _paragraph(text: str) -> str:
    if not (section := re.fullmatch(r"(\w+):\n(.*)", text, re.DOTALL)):
        return text
    title, body = section[1], textwrap.dedent(section[2])
    if title == "Example":
        return f"```pycon\n{body}\n```"
    if title in _LISTS:
        return f"**{title}**\n\n" + re.sub(r"^(\S.*?):", r"- `\1`:", body, flags=re.MULTILINE)
    return f"**{title}:** {body}"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
