# nix-agent as a riglet: both skills, the linters and the MCP server.
self:
{ pkgs, system, ... }:
let
  package = self.packages.${system}.default;
in
{
  imports = map self.lib.skill [
    ../skills/nix-agent
    ../skills/nix-agent-init
  ];

  # With the rig's XDG_CONFIG_HOME, Nix would miss the user's nix.conf.
  riglets.nix-agent.tools.unwrapped = [
    package
    pkgs.deadnix
    pkgs.nixfmt
    pkgs.statix
  ];
  mcpServers.nix-agent.command = package;
}
