"""The scenes that nuScenes (Caesar et al., 2020) validates on. The other labelled scenes train."""

VAL = (
    "3 12-18 35-36 38-39 92-110 221 268-278 329-332 344-346 519-524 552-565 625-627 629-630 632-638 770-771 775 "
    "777-778 780-784 794-800 802 904-917 919-931 962-963 966-969 971-972 1059-1073"
)
MINI_VAL = "103 916"


def val_scenes(version: str) -> list[str]:
    runs = [run.split("-") for run in (MINI_VAL if version.endswith("mini") else VAL).split()]
    return [f"scene-{number:04}" for run in runs for number in range(int(run[0]), int(run[-1]) + 1)]
