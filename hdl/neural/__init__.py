"""The neural engine: input staging, cores, readout and activation."""
