"""Watches the libraries that a script uses, so that it needs no change to be tracked."""

from __future__ import annotations

import argparse

from crossdock._parameters import hook


def install() -> None:
    hook.watch(argparse)
