"""Simulators of the RTL, their builds and their waveforms."""
