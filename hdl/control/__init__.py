"""The Task Manager: registers, descriptor fetch, sequencing and counters."""
