"""Hooks load nothing that the script did not, and never break it."""

from tests.harness.packages import write_files

HEAVY = {
    "torch",
    "transformers",
    "lightning",
    "pytorch_lightning",
    "tensorboard",
    "tensorboardX",
    "tensorflow",
}
HEAVY |= {"google", "numpy", "pandas", "matplotlib", "PIL", "click", "typer", "psutil", "pynvml"}
LOADED = "import sys; print(*sys.modules)"


def test_a_script_that_imports_nothing_loads_only_the_watcher(bare_attempt):
    loaded = set(bare_attempt.run(LOADED).stdout.split())
    assert {name for name in loaded if name.startswith("crossdock")} == {
        "crossdock",
        "crossdock._hooks",
        "crossdock._version",
    }
    assert not HEAVY & loaded


def test_tracking_imports_nothing_heavy(bare_attempt):
    modules = "_task, _local_run, _automatic.trainers, _automatic.writers, _machine.usage, _machine.nvml"
    source = "".join(f"import crossdock.{name}\n" for name in modules.split(", "))
    assert not HEAVY & set(bare_attempt.run(source + LOADED).stdout.split())


def test_a_watched_module_keeps_its_own_loader_and_a_missing_one_stays_missing(bare_attempt):
    write_files(bare_attempt.code, {"transformers/__init__.py": ""})
    done = bare_attempt.run("""
        import argparse, importlib.util
        print(type(argparse.__loader__).__name__, argparse.__spec__.loader is argparse.__loader__)
        print(importlib.util.find_spec("transformers.trainer_callback"))
    """)
    assert done.stdout.split() == ["SourceFileLoader", "True", "None"]


def test_a_library_that_has_changed_is_mentioned_once_and_works_on(bare_attempt):
    changed = {
        "transformers/__init__.py": "",
        "transformers/trainer_callback.py": "class CallbackHandler:\n def on_log(self, news): return news",
        "tensorboardX/__init__.py": "",
        "tensorboardX/event_file_writer.py": "",
    }
    write_files(bare_attempt.code, changed)
    done = bare_attempt.run("""
        import tensorboardX.event_file_writer
        from transformers.trainer_callback import CallbackHandler
        print(CallbackHandler().on_log(1), CallbackHandler().on_log(2))
    """)
    assert done.stdout == "1 2\n"
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == [
        "no longer recording from tensorboardX",
        "no longer recording the Trainer's metrics",
    ]


def test_argparse_works_as_ever_with_an_iterator_and_with_values_that_cannot_be_recorded(bare_attempt):
    done = bare_attempt.run("""
        import argparse

        class Lazy:
            def __repr__(self):
                raise RuntimeError("not loaded")

        parser = argparse.ArgumentParser()
        parser.add_argument("--model", default=Lazy())
        parser.add_argument("--scale", type=float, default=1.0, choices=[1, 2, "auto"])
        print(parser.parse_args().scale, parser.parse_args(map(str, ["--scale", 2])).scale)
    """)
    assert done.stdout == "1.0 2.0\n"
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == ["no longer recording Args/model"]
