{ config, lib, ... }:
let
  cfg = config.programs.nix-agent;
in
{
  imports = [ (import ./common.nix "NIX_AGENT_HM_FLAKE") ];

  config = lib.mkIf cfg.enable {
    home.packages = [ cfg.finalPackage ];
    home.sessionVariables = cfg.variables;
  };
}
