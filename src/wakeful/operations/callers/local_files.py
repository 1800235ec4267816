"""TEMPORARY"""

from wakeful.operations.callers.origin import absolute_path as absolute_path
from wakeful.operations.callers.origin import is_local as is_local
from wakeful.operations.callers.origin import local_path as local_path
