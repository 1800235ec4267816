"""TEMPORARY"""

from wakeful.operations.tasks.authoring import AddTask as AddTask
from wakeful.operations.tasks.authoring import CreateTask as CreateTask
from wakeful.operations.tasks.authoring import Specs as Specs
from wakeful.operations.tasks.authoring import settle_choices as settle_choices
from wakeful.operations.tasks.authoring import vet as vet
