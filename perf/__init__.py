"""Cycle and energy models, chip tables and reports."""
