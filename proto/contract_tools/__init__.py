"""Writes the contract files and checks them against the baseline. For a checkout only: no wheel holds it."""
