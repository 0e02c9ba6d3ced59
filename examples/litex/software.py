"""What the simulation and the board share: their options, and building the firmware."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from openane.demo.network import demo_digits, demo_program
from openane.isa.files import search_path

MAKEFILE = Path(__file__).resolve().parent / "firmware" / "Makefile"


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("-o", "--output", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--config", default="tiny", help="the engine to use (default tiny)")
    parser.add_argument(
        "--model",
        type=lambda text: Path(text).resolve(),
        metavar="DIR",
        help="a classifier from `openane export` (default: the demo network and one digit)",
    )
    return parser


def prepare(options: argparse.Namespace) -> Path:
    """Put the tools on PATH. Returns the folder of the exported model."""
    os.environ["PATH"] = search_path(own_first=True)  # LiteX's makefiles must find this Python
    if any(map(str.isspace, f"{options.output}{options.model}{MAKEFILE}")):
        sys.exit("LiteX's makefiles cannot work in a path with spaces.")
    if options.model and not (options.model / "model.h").is_file():
        sys.exit(f"{options.model} has no model.h; `openane export` writes one.")
    return options.model or _export_demo(options.output / "model", options.config)


def _export_demo(folder: Path, config: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    demo_program(config).save(folder / "digits.hwx")
    images, labels = demo_digits()
    np.save(folder / "digit.npy", images[0])
    print(f"The digit is a {labels[0]}.")
    export = ["export", folder / "digits.hwx", "--input", folder / "digit.npy", "-o", folder]
    subprocess.run([sys.executable, "-m", "openane", *export, "--config", config], check=True)
    return folder


def build_firmware(soc_folder: Path, model: Path) -> Path:
    """LiteX must have built the SoC's libraries in `soc_folder`."""
    folder = soc_folder / "firmware"
    folder.mkdir(exist_ok=True)
    settings = [f"SOC={soc_folder}", f"MODEL={model}"]
    subprocess.run(["make", "--always-make", "-f", MAKEFILE, *settings], cwd=folder, check=True)
    return folder / "firmware.bin"
