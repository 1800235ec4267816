"""All SQL and migrations. Callers get verbs, and never learn which database is behind them."""
