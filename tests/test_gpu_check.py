import sys

from scripts.gpu_check import Step, check, steps


def test_the_check_goes_on_after_a_failure_or_a_hang_and_reports_each_step(tmp_path):
    jobs = {
        "hangs": ("import time; time.sleep(600)", 1),
        "fails": ("exit('no kernel')", 60),
        "works": ("print(6 * 7)", 60),
    }
    own = [Step(title, [sys.executable, "-c", code], seconds) for title, (code, seconds) in jobs.items()]
    assert not check("A card", [*own, Step("absent", "It is not installed.", 1)], tmp_path / "report.md")
    report = (tmp_path / "report.md").read_text()
    for words in (
        "# A card",
        "hangs | OUT OF TIME",
        "fails | FAILED",
        "works | passed",
        "absent | not run",
        "\n    42\n",
    ):
        assert words in report


def test_the_steps_together_may_take_under_ten_minutes():
    assert sum(step.seconds for step in steps("work", stand_in=False)) < 590
