"""The `check` job: of a dataset if one is named, and otherwise of the installation."""

from pcdet_lite.api import check_install
from pcdet_lite.api.results import CheckResult
from pcdet_lite.config.nested import Request


def run(request: Request) -> CheckResult:
    if {"_target_", "root"} & set(request.config["data"]):
        from pcdet_lite.api.check_data import check_data  # a broken Lightning must not hide the installation's check

        return check_data(request)
    check_install.check_install()
    return CheckResult()
