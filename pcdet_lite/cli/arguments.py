"""Turn a command line as people type it into one that Hydra parses."""

from collections.abc import Sequence

from hydra.core.override_parser.types import Quote, QuotedString

from pcdet_lite.config.nested import key_of

PATH_KEYS = (
    "ckpt", "config", "data.cache_dir", "data.root", "init_from", "input", "output", "results", "resume", "run_dir",
)  # fmt: skip
NAME_KEYS = (
    "classes",
    "data.classes",
    "data.ignore",
    "data.lengthwise",
    "data.splits.test",
    "data.splits.train",
    "data.splits.val",
)
NAME_MAP_KEYS = ("data.class_map", "data.paste.quota")
# The classes behind these sections check their own keys, so a key needs no `+` for being absent from the YAML.
OPEN_SECTIONS = ("data.", "logger.", "model.", "optimizer.", "trainer.")
SWEEP_FLAGS = ("-m", "--multirun", "hydra.mode=MULTIRUN")
FLAGS_WITH_VALUE = ("--config-dir", "-cd", "--config-path", "-cp", "--config-name", "-cn", "--experimental-rerun")


def prepare(arguments: Sequence[str]) -> list[str]:
    """Flags first, then the overrides, with paths and names quoted. A second pass changes nothing."""
    sweep = any(argument in SWEEP_FLAGS or argument.startswith("sweep=") for argument in arguments)
    sweep &= "hydra.mode=RUN" not in arguments  # one of its jobs
    flags, overrides = _split(arguments)
    return flags + [_prepare_override(override, sweep) for override in overrides]


def job_flags(arguments: Sequence[str]) -> list[str]:
    """The flags that a sweep hands on to its jobs."""
    return [flag for flag in _split(arguments)[0] if flag not in SWEEP_FLAGS]


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    flags, overrides = [], []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if previous in FLAGS_WITH_VALUE or argument.startswith("-") or not (argument[:1] == "~" or "=" in argument):
            flags.append(argument)
        else:
            overrides.append(argument)
    return flags, overrides


def _prepare_override(override: str, sweep: bool) -> str:
    if override.startswith("~"):
        return override
    (typed_key, _, value), key = override.partition("="), key_of(override)
    if key in PATH_KEYS and value in ("", "''", '""'):
        raise ValueError(f"{key} is empty. Is a shell variable not set? For the current folder, write {key}=.")
    if key in PATH_KEYS and "${" in value:
        raise ValueError(f"{key} holds '${{', which Hydra would read as a reference. Use a path without it.")
    if key in NAME_MAP_KEYS and value.startswith("{") and not value.isascii():
        value = _quote(value)  # Hydra takes no accent in a dict's key, so the settings read this text themselves
    elif key in NAME_KEYS and value.startswith("["):
        if value.count("[") == 1 and value.endswith("]") and not {'"', "'"} & set(value):
            value = f"[{','.join(_quote(name.strip()) for name in value[1:-1].split(',') if name.strip())}]"
    elif key in PATH_KEYS + NAME_KEYS:
        # In a sweep, commas part the choices. Elsewhere they belong to a path, and never to a name.
        value = ",".join(map(_quote, value.split(","))) if sweep or key in NAME_KEYS else _quote(value)
    return f"++{key}={value}" if key.startswith(OPEN_SECTIONS) else f"{typed_key}={value}"


def _quote(text: str) -> str:
    if text == "null" or (len(text) > 1 and text[0] == text[-1] and text[0] in "'\""):
        return text
    return QuotedString(text, Quote.single).with_quotes()
