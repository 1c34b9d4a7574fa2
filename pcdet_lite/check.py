"""Check the installation, or a dataset before training on it: `python -m pcdet_lite.check --help`."""

from pcdet_lite.runs.command import Request, run_command


def task(request: Request) -> None:
    # torch loads only now, so that --help is quick.
    from pcdet_lite.runs.check_data import check_data
    from pcdet_lite.runs.check_machine import check_machine

    if {"_target_", "root"} & set(request.config["data"]):
        check_data(request)
    else:
        check_machine()


if __name__ == "__main__":
    run_command("check", task)
