#!/bin/sh
# Installs Node and the four known agents into the folder given, for `make test-real-agents`.
set -eu

cache=$1
if [ ! -x "$cache/node/bin/node" ]; then
    command -v micromamba >/dev/null || { echo "Put micromamba on PATH: it installs Node."; exit 1; }
    micromamba create --yes --quiet --prefix "$cache/node" --channel conda-forge nodejs=24.16
fi
PATH="$cache/node/bin:$PATH" npm install --prefix "$cache/agents" --save-exact --no-audit --no-fund \
    @agentclientprotocol/claude-agent-acp@0.117.1 \
    @agentclientprotocol/codex-acp@2.14.1 \
    @google/gemini-cli@0.72.0 \
    opencode-ai@1.19.5
