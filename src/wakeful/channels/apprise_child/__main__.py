"""The Apprise child's entry point."""

import os

from wakeful.channels.apprise_child.calls import inspect, parts_digest, plan, send
from wakeful.channels.apprise_child.hooks import install_hooks
from wakeful.channels.apprise_child.service import load_plugins
from wakeful.channels.sending import run_sender

# requests ignores the variables that every other part of the host goes by.
if authorities := os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
    os.environ["REQUESTS_CA_BUNDLE"] = authorities
install_hooks()
load_plugins()
run_sender(inspect=inspect, plan=plan, parts_digest=parts_digest, send=send)
