# What the three modules share: their options, and nix-agent wrapped with its
# pin, which then reaches it even when an MCP host clears the environment.
pinVariable:
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (lib) mkOption types;
  cfg = config.programs.nix-agent;

  settings =
    # toString, unlike "${…}", does not copy a path into the store.
    lib.optionalAttrs (cfg.flake != null) { ${pinVariable} = toString cfg.flake; }
    // lib.optionalAttrs cfg.impure { NIX_AGENT_IMPURE = "1"; };

  setDefault = name: value: ''
    [ -n "''${${name}:-}" ] || export ${name}=${lib.escapeShellArg value}
  '';
in
{
  options.programs.nix-agent = {
    enable = lib.mkEnableOption "nix-agent, which lets an AI agent operate this configuration";

    package = mkOption {
      type = types.package;
      default = pkgs.callPackage ../package.nix { };
      defaultText = lib.literalMD "nix-agent, built with this configuration's `pkgs`";
      description = "The nix-agent package.";
    };

    flake = mkOption {
      type = types.nullOr (types.either types.path types.str);
      default = null;
      example = "/home/me/nixos?submodules=1#laptop";
      description = ''
        The working copy of this configuration's flake: an absolute path, with an
        optional query and name. It is the default target, and the only one that
        nix-agent activates. It is never copied into the store.
      '';
    };

    impure = lib.mkEnableOption "`--impure` for every evaluation and activation";

    finalPackage = mkOption {
      type = types.package;
      readOnly = true;
      description = "The package, wrapped with these settings.";
    };

    variables = mkOption {
      type = types.attrsOf types.str;
      internal = true;
      description = "The settings, escaped for the double quotes in which login shells get them.";
    };
  };

  config = lib.mkIf cfg.enable {
    programs.nix-agent = {
      variables = lib.mapAttrs (
        _:
        lib.escape [
          "\\"
          "\""
          "$"
          "`"
        ]
      ) settings;
      finalPackage = pkgs.writeShellScriptBin "nix-agent" ''
        ${lib.concatStrings (lib.mapAttrsToList setDefault settings)}
        exec ${lib.getExe cfg.package} "$@"
      '';
    };

    assertions = [
      {
        assertion =
          cfg.flake == null
          ||
            lib.hasPrefix "/" (toString cfg.flake)
            && !lib.hasPrefix "${builtins.storeDir}/" (toString cfg.flake);
        message = "programs.nix-agent.flake must be the absolute path of the working copy. Inside a flake, ./. is a copy in the store.";
      }
    ];
  };
}
