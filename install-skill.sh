#!/bin/sh
# Usage: ./install-skill.sh claude|codex|copilot|cursor|opencode|pi
# Runs `nix-agent install-skill` from this checkout, or else the installed one.
set -eu
cd "$(dirname "$0")"
if command -v go >/dev/null; then
  exec go run . install-skill "$@"
elif command -v nix-agent >/dev/null; then
  exec nix-agent install-skill "$@"
fi
exec nix --extra-experimental-features 'nix-command flakes' run . -- install-skill "$@"
