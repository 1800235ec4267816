"""TEMPORARY"""

from wakeful.operations.tasks.authoring import AddTask as AddTask
from wakeful.operations.tasks.authoring import CreateTask as CreateTask
from wakeful.operations.tasks.authoring import Specs as Specs
