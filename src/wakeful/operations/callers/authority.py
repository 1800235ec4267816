"""TEMPORARY"""

from wakeful.operations.callers.access import TRIGGER_TEST as TRIGGER_TEST
from wakeful.operations.callers.access import forbidden as forbidden
from wakeful.operations.callers.access import is_attended as is_attended
