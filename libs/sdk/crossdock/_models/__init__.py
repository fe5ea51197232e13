"""Models: `OutputModel` registers one, and `InputModel` finds, fetches and imports one."""

from crossdock._models.input import InputModel
from crossdock._models.model import Model
from crossdock._models.of_task import task_models
from crossdock._models.output import OutputModel

__all__ = ["InputModel", "Model", "OutputModel", "task_models"]
