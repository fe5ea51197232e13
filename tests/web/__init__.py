"""A package, so that its one Chromium closes before another folder's asyncio tests need this thread's loop."""
