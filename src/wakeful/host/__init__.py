"""The host process: it puts the parts together, and holds the home."""

import sys

# uvicorn does without this reloader if it cannot be imported, which spares loading watchfiles.
sys.modules.setdefault("uvicorn.supervisors.watchfilesreload", None)  # type: ignore[arg-type]
