"""Check the installation, or a dataset before training on it: `python -m pcdet_lite.check --help`."""

from pcdet_lite.cli.main import run_command
from pcdet_lite.config.nested import Request


def task(request: Request) -> None:
    # torch loads only now, so that --help is quick.
    from pcdet_lite.api.check_data import check_data
    from pcdet_lite.api.check_install import check_machine

    if {"_target_", "root"} & set(request.config["data"]):
        check_data(request)
    else:
        check_machine()


if __name__ == "__main__":
    run_command("check", task)
