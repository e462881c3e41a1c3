"""Reading YAML as people mean it, within limits."""

import re
from pathlib import Path
from typing import Any

import yaml

from feedline.errors import FeedlineError
from feedline.system.waiting import naming

MAX_BYTES = 1_000_000
MAX_VALUES = 1_000_000  # once aliases are expanded

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """`1e-3` is a number, while `no`, `007` and `2024-01-01` stay the names that they are."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({p})$")) for tag, p in _SCALARS.items()]
    }


class _Dumper(yaml.SafeDumper):
    """Quotes whatever either dialect would take for something other than text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(f"({_SCALARS['float']})$"), None
)


def read_yaml(path: Path) -> Any:
    def read(file: str) -> bytes:
        with open(file, "rb") as stream:
            return stream.read(MAX_BYTES + 1)

    try:
        data = naming(read, str(path))
    except OSError as error:
        raise FeedlineError(f"{path} cannot be read: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise FeedlineError(f"{path} is over 1 MB, the limit for a YAML file.")
    return parse_yaml(data, str(path))


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """The document in `text`. Messages begin with `origin`."""
    try:
        loader = _Loader(text)
        if odd := re.search(r"^[ -]*(\w+:)?\xa0", loader.buffer, re.MULTILINE):
            loader.forward(odd.start())
            problem = "there is a no-break space here, as web pages have; type a plain one"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=loader.get_mark())
        node = loader.get_single_node()
        if node is not None and _count_values(node, {}) > MAX_VALUES:
            raise yaml.YAMLError(f"its aliases expand to more than {MAX_VALUES:,} values")
        return None if node is None else loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        start, mark = error.context_mark, error.problem_mark
        where = f", line {mark.line + 1}" if mark else ""
        within = f" ({error.context}, from line {start.line + 1})" if start else ""
        raise FeedlineError(f"{origin}{where}: {error.problem}{within}.") from None
    except yaml.reader.ReaderError as error:
        raise FeedlineError(
            f"{origin} is not plain UTF-8 text (at position {error.position}); save it as that."
        ) from None
    except RecursionError:
        raise FeedlineError(f"{origin} is nested too deeply, or contains itself.") from None
    except Exception as error:  # a value that does not suit its tag, `!!int x`, raises anything
        raise FeedlineError(f"{origin}: {error}.") from None


def dump_yaml(value: Any, *, one_line: bool = False) -> str:
    """Text that `parse_yaml` reads back as `value`."""
    style = True if one_line else None
    text = yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=style,
        width=1 << 30 if one_line else 100,
    )  # fmt: skip
    return text.removesuffix("...\n").rstrip("\n") if one_line else text


def _count_values(node: yaml.Node, counted: dict[int, int]) -> int:
    """The size of `node` with its aliases expanded. Checks each mapping's keys on the way."""
    if id(node) not in counted:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
            children = [child for pair in node.value for child in pair]
        counted[id(node)] = 1 + sum(_count_values(child, counted) for child in children)
    return counted[id(node)]


def _check_keys(mapping: yaml.MappingNode) -> None:
    """Refuses what YAML would take, but not as it was meant."""
    seen = set()
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            continue
        if key.value in seen:
            problem = f'the key "{key.value}" is given twice; keep one'
        elif value.value == "" and re.search(r":([-+.]?\d|true$|false$)", key.value):
            problem = f'"{key.value}" needs a space after its colon'
        else:
            seen.add(key.value)
            continue
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
