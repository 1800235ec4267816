"""Several hosts on one PostgreSQL ledger. A host imports this only when it joins one."""
