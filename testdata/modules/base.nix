# Options of the shapes that NixOS has.
{ config, lib, pkgs, ... }:
let
  inherit (lib) mkOption types;
  optionOf = type: default: mkOption { inherit type default; };
  setOf = module: optionOf (types.attrsOf (types.submodule module)) { };
  failed = map (a: a.message) (lib.filter (a: !a.assertion) config.assertions);
in
{
  imports = [
    ./nixpkgs/nixos/modules/misc/assertions.nix
    (lib.mkRenamedOptionModule [ "services" "openssh" "permitRootLogin" ] [ "services" "openssh" "settings" "PermitRootLogin" ])
    (lib.mkRemovedOptionModule [ "services" "openssh" "useDns" ] "It is always off.")
  ];

  options = {
    networking.hostName = optionOf types.str "nixos";
    networking.firewall.allowedTCPPorts = optionOf (types.listOf types.port) [ ];
    time.timeZone = optionOf types.str "UTC";
    nix.enable = optionOf types.bool false;
    environment.systemPackages = optionOf (types.listOf types.package) [ ];
    environment.pathsToLink = optionOf (types.listOf types.str) [ ];
    services.openssh = {
      enable = lib.mkEnableOption "the OpenSSH secure shell daemon, which allows remote logins";
      banner = mkOption { type = types.str; };
      settings = optionOf (types.submodule {
        freeformType = types.attrsOf (types.either types.str types.int);
        options.PermitRootLogin = optionOf types.str "prohibit-password";
      }) { };
    };
    fileSystems = setOf { options.device = mkOption { type = types.str; }; };
    systemd.services = setOf { options.serviceConfig = optionOf (types.attrsOf types.unspecified) { }; };
    users.users = setOf (
      { name, ... }:
      {
        options = {
          name = optionOf types.str name;
          home = optionOf types.str "/home/${name}";
          uid = optionOf (types.nullOr types.int) null;
          shell = optionOf types.package pkgs.bash;
          packages = optionOf (types.listOf types.package) [ ];
        };
      }
    );
    system.build.toplevel = mkOption { type = types.package; };
  };

  config.system.build.toplevel =
    if failed != [ ] then
      throw "\nFailed assertions:\n${lib.concatMapStringsSep "\n" (message: "- ${message}") failed}"
    else
      lib.showWarnings config.warnings (derivation {
        name = "nixos-system-${config.networking.hostName}";
        system = "small";
        builder = "/bin/sh";
        args = [ "-c" "echo $packages >$out" ];
        packages = config.environment.systemPackages;
        ports = config.networking.firewall.allowedTCPPorts;
      });
}
