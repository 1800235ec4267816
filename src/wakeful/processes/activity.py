from wakeful.processes.scope import Activity as Activity
