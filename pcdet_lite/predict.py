"""Run a checkpoint on point files: `python -m pcdet_lite.predict --help`."""

from pcdet_lite.cli.main import run_command
from pcdet_lite.config.nested import Request


def task(request: Request) -> None:
    from pcdet_lite.api.prediction import predict  # torch loads only now, so that --help is quick

    predict(request)


if __name__ == "__main__":
    run_command("predict", task)
