"""OpenMMLab's configs, which are Python files. They are parsed, and never run."""

import ast
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcdet_lite.config.nested import Config
from pcdet_lite.io.files.text import read_text
from pcdet_lite.structures import UserError


@dataclass(frozen=True)
class Computed:
    """A value that only running the file would give. Most are paths, which no importer needs."""

    code: str

    def __repr__(self) -> str:
        return f"`{self.code}`, which would have to be run"


def read_python_config(path: Path, children: tuple[Path, ...] = ()) -> Config:
    """Read a config file, merged over the files that its `_base_` names. `children` are those that led here."""
    if path.resolve() in children:
        raise UserError(f"{path} is its own _base_.")
    config, merged = parse_python_config(read_text(path), str(path)), Config()
    bases = config.pop("_base_", [])
    for name in bases if isinstance(bases, list) else [bases]:
        if not (base := path.parent / str(name)).is_file():
            raise UserError(f"{path} builds on {name}, but there is no {base}. Put that file there.")
        merged |= read_python_config(base, (*children, path.resolve()))
    return _merge(merged, config)


def parse_python_config(text: str, source: str) -> Config:
    """The file's top-level assignments of literals, `dict(...)` and earlier names. Tuples become lists."""
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError) as error:
        raise UserError(f"{source} is no Python config: {error}.") from error
    config: Config = {}
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                config[name] = _value(value, config)
            case ast.Expr(value=ast.Constant()):  # a docstring
                pass
            case _:  # it could change any setting
                raise UserError(
                    f"Line {statement.lineno} of {source} is code, and a config is never run. "
                    "Give the copy that mmdetection3d wrote into the run's work_dir, which has only values."
                )
    return config


def _value(node: ast.expr, names: Config) -> Any:
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, names) for item in items]
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(word.arg for word in keywords):
            return {word.arg: _value(word.value, names) for word in keywords}
        case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
            return {key.value: _value(value, names) for key, value in zip(keys, values, strict=True)}  # type: ignore[union-attr]
        case ast.Name(id=name) if name in names:
            return names[name]
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return Computed(ast.unparse(node))


def _merge(base: Any, child: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(child, dict)) or child.get("_delete_"):
        return child
    return base | {key: _merge(base.get(key), value) for key, value in child.items()}
