from wakeful.sandbox.changes.held import MOST_MARKS as MOST_MARKS
from wakeful.sandbox.changes.held import DataMarks as DataMarks
from wakeful.sandbox.changes.held import can_be_data as can_be_data
