"""Run Loadveil's controller on recorded homes, and measure what it hides."""

from collections.abc import Sequence

from controller.commandline import dispatch

COMMANDS = {
    "advise": "Recommend the settings to use, and say what they cost and what stays visible.",
    "replay": "Run the controller on recordings and score it.",
    "audit": "Attack recordings before and after a policy, and say what is still visible.",
    "size": "Show privacy and cost by battery size.",
    "plant": "Serve an emulated meter and battery on real Modbus.",
    "study": "Run one of the papers' experiments.",
    "synth": "Make a synthetic copy of a labelled table.",
    "noise": "Add differentially private noise to a series.",
    "train": "Retrain the shipped networks.",
    "bench": "Measure speed and memory beside the baselines.",
}


def main(argv: Sequence[str] | None = None) -> int:
    return dispatch("sim", __name__, COMMANDS, argv)
