"""Hints that tell an open page what to read again."""
