"""TEMPORARY"""

from wakeful.engine.diagnosis.doctor import fault as fault
