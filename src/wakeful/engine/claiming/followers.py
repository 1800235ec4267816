"""TEMPORARY"""

from wakeful.engine.transitions.followers import refuse_cycle as refuse_cycle
