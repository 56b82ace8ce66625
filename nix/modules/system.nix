# What NixOS and nix-darwin share.
{ config, lib, ... }:
let
  inherit (lib) mkOption types;
  cfg = config.programs.nix-agent;
  privileged = cfg.privilegedAutomation;
in
{
  imports = [ (import ./common.nix "NIX_AGENT_FLAKE") ];

  options.programs.nix-agent.privilegedAutomation = {
    enable = lib.mkEnableOption ''
      passwordless sudo for activating `programs.nix-agent.flake` and rolling back.
      Whoever can edit that flake is then root
    '';

    user = mkOption {
      type = types.strMatching "[A-Za-z_][A-Za-z0-9_.-]*";
      example = "me";
      description = "The user who runs nix-agent.";
    };
  };

  config = lib.mkIf cfg.enable {
    environment.systemPackages = [ cfg.finalPackage ];
    environment.variables = cfg.variables;

    assertions = lib.optionals privileged.enable [
      {
        assertion = cfg.flake != null;
        message = "programs.nix-agent.privilegedAutomation needs programs.nix-agent.flake, to which the rules are narrowed.";
      }
      {
        assertion = builtins.match ".*([[:cntrl:]^]|[?&]dir=|#.*[#\"]).*" (toString cfg.flake) == null;
        message = "A sudo rule cannot express programs.nix-agent.flake: name the flake's own folder, without ?dir=, ^, control characters or a second #.";
      }
      {
        assertion = privileged.user != "ALL";
        message = "programs.nix-agent.privilegedAutomation.user must be one user.";
      }
    ];
  };
}
