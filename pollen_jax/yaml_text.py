"""YAML without the two surprises of PyYAML: a repeated key wins in silence, and 0100 is 64."""

import re
from typing import Any

import yaml


class _EachKeyOnce(yaml.composer.Composer):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(f"line {line} repeats '{key.value}'. Join the two entries.")
            seen.add(key.value)
        return node


class _Typed(_EachKeyOnce, yaml.SafeLoader):
    def decimal(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value) if re.fullmatch(r"[-+]?[0-9]+(_[0-9]+)*", node.value) else node.value


class _AllText(_EachKeyOnce, yaml.BaseLoader):
    pass


_Typed.add_constructor("tag:yaml.org,2002:int", _Typed.decimal)


def parse_yaml(text: str, *, all_text: bool = False) -> Any:
    """`all_text` keeps names such as 007 and NO from turning into a number or a truth value."""
    return yaml.load(text, _AllText if all_text else _Typed)
