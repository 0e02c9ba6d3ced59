"""`openane download`: fetch published programs of Apple's compiler into the cache."""

import argparse
import re
import shlex

from openane.cli.console import progress, say
from openane.formats import downloads
from openane.isa.files import cache_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mirror",
        type=_address,
        default=downloads.GITHUB,
        metavar="URL",
        help="where OWNER/REPOSITORY/COMMIT/PATH is served (default %(default)s)",
    )


def execute(options: argparse.Namespace) -> int:
    folder, files = cache_folder() / downloads.FOLDER, []
    with progress() as tell:
        for program in downloads.PROGRAMS:
            tell(f"Fetching {program.name}")
            files.append(downloads.fetch(program, folder, options.mirror))
    for program, (path, inputs) in zip(downloads.PROGRAMS, files, strict=True):
        given = " and ".join(f"{name} = {value}" for name, value in program.example.items())
        command = ["openane", "run", path, "--input", inputs, "--config", "small", "--check"]
        say(f"{program.name} computes {program.computes}.")
        say(f"  With {given} it gives {program.gives}:")
        say(f"  {shlex.join(map(str, command))}", "")
    say(*downloads.CREDIT.splitlines())
    return 0


def _address(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]\S*", text, re.I):
        raise argparse.ArgumentTypeError(f"{text!r} is not like https://host/folder")
    return text
