"""How the cost per item grows with the bank and with the test: python -m benchmarks.growth"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import machine
from benchmarks.costs import ELR, changed, condition_of, nanoseconds_per_item, timer
from benchmarks.scale import measured

ITEMS_GIVEN = 400_000  # in each timed run
SIZES = {
    "small": (1_500, 50),
    "large bank": (15_000, 50),
    "200 items": (15_000, 200),
    "2,000 items": (15_000, 2_000),
}
HUGE = """
simulees.n = 10000
bank = { size = 100000, a = "lognormal(0.38, 0.25)", b = "uniform(-4, 4)", model = ["3pl", "gpcm"] }
test = { selector = "elr", estimator = ["eap", "mle"], cut = 0, max_items = 100 }
"""


def per_item() -> None:
    for selector in ("fi-ability", "elr"):
        for estimator in ("eap", "mle"):
            timers = {}
            for name, (size, length) in SIZES.items():
                test = {
                    "selector": selector,
                    "estimator": estimator,
                    "min_items": length,
                    "max_items": length,
                }
                study = changed(ELR, bank={"size": size}, test=test)
                timers[name] = timer(condition_of(study), ITEMS_GIVEN // length)
            cost = nanoseconds_per_item(timers)
            print(
                f"{selector:11}{estimator:5}bank of 15,000 / 1,500: "
                f"{cost['large bank'] / cost['small']:.2f}   "
                f"test of 2,000 / 200: {cost['2,000 items'] / cost['200 items']:.2f}"
            )


def huge_bank() -> None:
    with TemporaryDirectory() as scratch:
        (study := Path(scratch, "huge.toml")).write_text(HUGE)
        for model in ("3pl", "gpcm"):
            usage = measured("run", study, "--out", Path(scratch, model), "--set", f"bank.model={model}")
            print(
                f"100,000 {model} items, EAP and MLE: {usage.seconds:.0f} s, "
                f"{usage.worker_mib:.0f} MiB a worker"
            )


if __name__ == "__main__":
    print(machine.describe())
    per_item()
    huge_bank()
