"""TEMPORARY"""

from wakeful.operations.tasks.inspection import Timeline as Timeline
