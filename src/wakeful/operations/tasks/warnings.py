"""TEMPORARY"""

from wakeful.operations.tasks.receipt import TaskWarnings as TaskWarnings
