"""Train a model: `python -m pcdet_lite.train --help`."""

from pcdet_lite.cli.main import run_command
from pcdet_lite.config.nested import Request


def task(request: Request) -> None:
    from pcdet_lite.api.training import train  # torch loads only now, so that --help is quick

    train(request)


if __name__ == "__main__":
    run_command("train", task)
