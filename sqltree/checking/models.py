"""Finds the first place where the backends' saved models differ."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sqltree.checking.report import Difference
from sqltree.model.format import dumps
from sqltree.model.model import Model


class _Part(NamedTuple):
    place: str
    text: str
    node: int | None = None
    tree: int | None = None


def compare_models(models: Mapping[str, Model]) -> Difference | None:
    """None if the models, given by backend, would be saved as the same bytes."""
    # A file with more nodes than another has a split where that one has a leaf, so it is found
    # to differ before either runs out.
    files = [_split_file(dumps(model)) for model in models.values()]
    for parts in zip(*files, strict=True):
        if len(set(parts)) > 1:
            findings = tuple(zip(models, (part.text for part in parts), strict=True))
            return Difference(parts[0].place, findings, node=parts[0].node, tree=parts[0].tree)
    return None


def _split_file(saved: str) -> Iterator[_Part]:
    document = json.loads(saved)
    trees = document.pop("trees")
    summaries = {name: document.pop(name, None) for name in ("history", "profile")}
    for name, member in document.items():
        yield _Part(f"the file's {name!r}", json.dumps(member, ensure_ascii=False))
    for index, tree in enumerate(trees):
        for node in tree["nodes"]:
            # Ids change with the size of an earlier subtree, which would make its ancestors differ.
            own = {key: value for key, value in node.items() if key not in ("id", "left", "right")}
            place = f"node {node['id']}"
            if len(trees) > 1:
                place += f" of tree {index}"
            yield _Part(place, json.dumps(own, ensure_ascii=False), node["id"], index)
    for name, member in summaries.items():  # last, since a node says more about the cause
        yield _Part(f"the file's {name!r}", json.dumps(member))
    yield _Part("the file's SHA-256", hashlib.sha256(saved.encode()).hexdigest())
