"""Opening a board, and learning from its registers which engine it holds."""

from dataclasses import replace
from typing import Any

from openane.fpga.serial_device import SerialDevice
from openane.isa.config import CONFIGS, Config
from openane.isa.device import Device
from openane.isa.errors import InputError
from openane.isa.registers import IDENTITY, PROGRAM_FORMAT, VERSION, Extra, unpack


def open_board(port: str, expected: Config | None) -> tuple[SerialDevice, Config]:
    device = SerialDevice(port)
    try:
        config = _config_of(device, port)
        if expected is not None and expected != config:
            wanted = expected.settings()
            has = config.settings().items()
            listing = ", ".join(f"{key} = {value}" for key, value in has if value != wanted[key])
            raise InputError(
                f"the bitstream on {port} is not configuration '{expected.name}': it has {listing}"
            )
    except BaseException:
        device.close()
        raise
    return device, config


def _config_of(device: Device, port: str) -> Config:
    read = device.read_register
    is_ours = (read(Extra.IDENTITY), read(Extra.VERSION)) == (IDENTITY, VERSION)
    if not is_ours or read(Extra.FORMAT) < PROGRAM_FORMAT:
        raise InputError(
            f"the engine on {port} is not one that this release can drive. "
            "Build the bitstream again with `openane fpga build`"
        )
    logs = unpack(Extra.SIZE, read(Extra.SIZE))
    values: dict[str, Any] = {name: 1 << log for name, log in logs.items()}
    for units in (Extra.OPTIONS, Extra.FEATURES, Extra.SAVINGS):
        values |= {name: bool(is_built) for name, is_built in unpack(units, read(units)).items()}
    config = Config(**values)
    return next(
        (each for each in CONFIGS.values() if each == config), replace(config, name="board")
    )
