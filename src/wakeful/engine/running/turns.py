"""TEMPORARY"""

from wakeful.engine.transitions.turns import send as send
